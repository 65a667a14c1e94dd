#include "core/runner/buffer_fit.h"

#include "core/base/text.h"

namespace tbuf::detail {

std::int64_t batch_of(const TensorDesc& desc) {
  return desc.get_shape().empty() ? 1 : desc.get_shape()[0];
}

bool is_alike(const TensorDesc& given, const TensorDesc& wanted) {
  const std::vector<std::int64_t>& shape = given.get_shape();
  if (shape.size() != wanted.get_shape().size()) return false;
  for (std::size_t axis = 1; axis < shape.size(); ++axis) {
    if (wanted.get_shape()[axis] != shape[axis] && wanted.get_shape()[axis] != -1) return false;
  }
  const auto& [layout, wanted_layout] = std::tie(given.get_layout(), wanted.get_layout());
  const auto& [scales, wanted_scales] =
      std::tie(given.get_quantization(), wanted.get_quantization());
  return given.get_dtype() == wanted.get_dtype() && given.get_format() == wanted.get_format() &&
         (wanted_layout.empty() || layout.empty() || layout == wanted_layout) &&
         (!wanted_scales || !scales || scales == wanted_scales);
}

TensorDesc labelled_like(const TensorDesc& given, const TensorDesc& model) {
  const auto is_bare = [](const TensorDesc& desc) {
    return desc.get_layout().empty() && !desc.get_quantization();
  };
  if (is_bare(given) && is_bare(model)) return given;
  return given.with_layout(model.get_layout()).with_quantization(model.get_quantization());
}

std::optional<TensorDesc> filled_by(const TensorDesc& result, const TensorDesc& given,
                                    bool may_have_more_items) {
  const bool has_more_items =
      may_have_more_items && !given.get_shape().empty() && batch_of(given) > batch_of(result);
  const TensorDesc& part = has_more_items ? slice_batch(given, 0, batch_of(result)) : given;
  if (batch_of(part) != batch_of(result) || !is_alike(part, result)) return std::nullopt;
  return part;
}

void take_first_items(const Placement& whole, Placement& part) {
  const std::size_t count =
      whole.lies_apart() ? std::max<std::size_t>(part.geometry().batch, 1) : 1;
  part.pieces.assign(whole.pieces.begin(), whole.pieces.begin() + count);
  part.shares_last_byte = whole.shares_last_byte_with(part.desc, part.pieces[0]);
}

void refuse_buffer(const char* role, const TensorDesc& given, const TensorDesc& wanted) {
  fail(ErrorCode::invalid_argument, "expected the ", role, " ", wanted.to_string(), ", not ",
       given.to_string());
}

}  // namespace tbuf::detail
