#include "core/op/abi_tensor.h"

#include <algorithm>

#include "core/base/text.h"

namespace tbuf::detail {
namespace {

Quantization quantization_of(const tbuf_tensor& tensor) {
  if (tensor.quantization == TBUF_QUANTIZATION_FIX_POINT) {
    return Quantization::fix_point(tensor.fix_point);
  }
  if (tensor.quantization != TBUF_QUANTIZATION_AFFINE || tensor.scales == nullptr ||
      tensor.scale_count == 0 || (tensor.quantization_axis < 0 && tensor.scale_count != 1)) {
    fail(ErrorCode::invalid_argument, "a tensor's quantisation is of no known kind, or its scales ",
         "do not suit its axis");
  }
  std::vector<std::int32_t> zero_points(tensor.scale_count);
  if (tensor.zero_points != nullptr) {
    std::copy_n(tensor.zero_points, tensor.scale_count, zero_points.begin());
  }
  if (tensor.quantization_axis < 0) return Quantization::affine(tensor.scales[0], zero_points[0]);
  return Quantization::affine({tensor.scales, tensor.scales + tensor.scale_count},
                              std::move(zero_points), tensor.quantization_axis);
}

}  // namespace

tbuf_tensor to_abi(const TensorDesc& desc) {
  const Quantization& quantization = desc.get_quantization();
  tbuf_tensor tensor{.struct_size = sizeof tensor,
                     .name = desc.get_name().c_str(),
                     .dtype = static_cast<tbuf_dtype>(desc.get_dtype()),
                     .rank = static_cast<std::uint32_t>(desc.get_shape().size()),
                     .layout = desc.get_layout().c_str(),
                     .format = static_cast<tbuf_format>(desc.get_format()),
                     .quantization = static_cast<tbuf_quantization_kind>(quantization.kind()),
                     .fix_point = quantization.position(),
                     .quantization_axis = quantization.axis().value_or(-1),
                     .scale_count = quantization.scales().size(),
                     .scales = quantization.scales().data(),
                     .zero_points = quantization.zero_points().data()};
  std::ranges::copy(desc.get_shape(), tensor.shape);
  return tensor;
}

TensorDesc from_abi(const tbuf_tensor& tensor) {
  if (tensor.rank > max_rank) {
    fail(ErrorCode::invalid_argument, "a tensor has rank ", tensor.rank, ", above ", max_rank);
  }
  TensorDesc desc(tensor.name != nullptr ? tensor.name : "",
                  {tensor.shape, tensor.shape + tensor.rank}, static_cast<DType>(tensor.dtype));
  if (tensor.layout != nullptr && *tensor.layout != '\0') desc = desc.with_layout(tensor.layout);
  if (tensor.format != TBUF_FORMAT_LINEAR)
    desc = desc.with_format(static_cast<Format>(tensor.format));
  if (tensor.quantization != TBUF_QUANTIZATION_NONE)
    desc = desc.with_quantization(quantization_of(tensor));
  return desc;
}

TensorDesc RecentDescs::of(const tbuf_tensor& tensor) {
  const bool is_bare = (tensor.layout == nullptr || *tensor.layout == '\0') &&
                       tensor.format == TBUF_FORMAT_LINEAR &&
                       tensor.quantization == TBUF_QUANTIZATION_NONE;
  if (!is_bare || tensor.name == nullptr || tensor.rank > max_rank) return from_abi(tensor);

  constexpr std::size_t places = 251;
  known_.resize(places);
  const std::string_view name = tensor.name;
  const std::span shape(tensor.shape, tensor.rank);
  std::size_t hash = std::hash<std::string_view>()(name);
  for (const std::int64_t size : shape) hash = hash * 31 + size;
  std::optional<TensorDesc>& known = known_[hash % places];
  if (known && known->get_dtype() == static_cast<DType>(tensor.dtype) &&
      known->get_name() == name && std::ranges::equal(shape, known->get_shape())) {
    return *known;
  }
  return known.emplace(from_abi(tensor));
}

AbiTensors::AbiTensors(const std::vector<TensorDesc>& descs) {
  for (const TensorDesc& desc : descs) add(desc);
}

void AbiTensors::clear() {
  descs_.clear();
  tensors_.clear();
  pointers_.clear();
}

void AbiTensors::add(const TensorDesc& desc) {
  tensors_.push_back(to_abi(descs_.emplace_back(desc)));
  if (!pointers_.empty() && pointers_.front() != tensors_.data()) pointers_.clear();
  while (pointers_.size() < tensors_.size()) pointers_.push_back(&tensors_[pointers_.size()]);
}

}  // namespace tbuf::detail
