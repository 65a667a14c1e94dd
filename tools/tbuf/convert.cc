#include "tools/tbuf/commands.h"
#include "tools/tbuf/output.h"

namespace tbuf::command {
namespace {

/// Gives `desc` the quantisation of the flags, if they have one.
TensorDesc quantized(const TensorDesc& desc, const ConvertFlags& flags) {
  if (!flags.fix_point && flags.scales.empty()) return desc;
  if (!is_integer(desc.get_dtype())) {
    fail(ErrorCode::invalid_argument, "neither the input, ", desc.to_string(),
         ", nor the output is an integer type to quantise; add --dtype int8, say");
  }
  if (flags.fix_point) return desc.with_quantization(Quantization::fix_point(*flags.fix_point));

  std::vector<float> scales = flags.scales;
  if (scales.size() == 1 && flags.zero_points.size() <= 1) {
    const std::int32_t zero_point = flags.zero_points.empty() ? 0 : flags.zero_points.front();
    return desc.with_quantization(Quantization::affine(scales.front(), zero_point));
  }
  if (scales.size() == 1) scales.resize(flags.zero_points.size(), flags.scales.front());
  const std::size_t channels = desc.get_layout().find('C');
  const int axis =
      flags.axis.value_or(channels != std::string::npos ? static_cast<int>(channels) : 1);
  return desc.with_quantization(Quantization::affine(scales, flags.zero_points, axis));
}

TensorDesc permuted(const TensorDesc& desc, const std::string& layout) {
  std::vector<std::int64_t> shape = desc.get_shape();
  for (std::size_t axis = 0; axis < layout.size(); ++axis) {
    shape[axis] = desc.get_shape()[desc.get_layout().find(layout[axis])];
  }
  return desc.with_shape(shape).with_layout(layout);
}

}  // namespace

void convert(const ConvertFlags& flags) {
  const CopyOptions& copy = flags.copy;
  if (flags.from_layout.empty() &&
      (copy.mean.size() > 1 || copy.stddev.size() > 1 || copy.reverse_channels)) {
    fail(ErrorCode::invalid_argument,
         "say which axis holds the channels, with --layout NHWC or NHWC:NCHW, say");
  }
  file_format(flags.output);
  Source source = flags.source;
  source.options.kind = MemoryKind::device;
  const TensorFile file = open_source(source);
  if (file.names().size() != 1) {
    fail(ErrorCode::invalid_argument, quote(source.path), " holds ", file.names().size(),
         " tensors",
         file.names().empty() ? "" : "; pick one with --tensor: " + quote_all(file.names()));
  }

  TensorDesc from = file.describe(file.names().front()).with_layout(flags.from_layout);
  TensorDesc to =
      permuted(from, flags.to_layout).with_dtype(flags.dtype.value_or(from.get_dtype()));
  TensorDesc& integers = is_integer(to.get_dtype()) ? to : from;
  integers = quantized(integers, flags);

  const Device device = open_device(flags.device);
  const auto input = file.load(from.get_name(), device)->view(from);
  const auto output = TensorBuffer::create(to, device, MemoryKind::device);
  TensorBuffer::copy_tensor_buffer(input.get(), output.get(), copy);
  save(flags.output, *output);
}

}  // namespace tbuf::command
