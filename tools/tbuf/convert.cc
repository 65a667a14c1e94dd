#include "tools/tbuf/commands.h"
#include "tools/tbuf/output.h"
#include "tools/tbuf/picture_tensors.h"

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

/// Opens a file of which just one tensor is wanted.
TensorFile open_one_tensor(Source source) {
  source.options.kind = MemoryKind::device;
  const TensorFile file = open_source(source);
  if (file.names().size() != 1) {
    fail(ErrorCode::invalid_argument, quote(source.path), " holds ", file.names().size(),
         " tensors",
         file.names().empty() ? "" : "; pick one with --tensor: " + quote_all(file.names()));
  }
  return file;
}

void convert_tensor(const ConvertFlags& flags) {
  const CopyOptions& copy = flags.copy;
  if (flags.from_layout.empty() &&
      (copy.mean.size() > 1 || copy.stddev.size() > 1 || copy.reverse_channels)) {
    fail(ErrorCode::invalid_argument,
         "say which axis holds the channels, with --layout NHWC or NHWC:NCHW, say");
  }
  const TensorFile file = open_one_tensor(flags.source);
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

/// The flags say how the tensor was made from a picture, and the PNG has that undone.
void show_tensor(const ConvertFlags& flags) {
  const TensorFile file = open_one_tensor(flags.source);
  const TensorDesc stored = file.describe(file.names().front()).with_layout(flags.from_layout);
  if (flags.dtype && flags.dtype != stored.get_dtype() && flags.dtype != DType::uint8) {
    throw UsageError(
        concat("a PNG file holds uint8, so leave out --dtype ", to_string(*flags.dtype)));
  }
  const TensorDesc desc =
      quantized(labelled_as_picture(stored, "give its --layout, such as NCHW"), flags);
  save_picture(flags.output, *file.load(desc.get_name(), open_device(flags.device))->view(desc),
               flags.copy);
}

/// The tensor that a picture becomes, whose height and width are still dynamic.
TensorDesc describe_picture(const ConvertFlags& flags) {
  const Source& source = flags.source;
  if (source.options.dtype) throw UsageError("--input-dtype is not for a picture");
  const std::string layout = flags.to_layout.empty() ? "NHWC" : flags.to_layout;
  if (flags.from_layout != flags.to_layout &&
      std::string_view("NHWC").find(flags.from_layout) == std::string_view::npos) {
    throw UsageError(concat("a picture's own layout is NHWC or HWC, not ", flags.from_layout,
                            "; --layout ", layout, " gives the output's"));
  }
  std::vector<std::int64_t> shape;
  for (const char axis : layout) {
    shape.push_back(axis == 'N' ? 1 : axis != 'C' ? -1 : flags.picture.gray ? 1 : 3);
  }
  const bool normalizes = !flags.copy.mean.empty() || !flags.copy.stddev.empty();
  const TensorDesc desc(
      source.options.tensor.value_or(std::filesystem::path(source.path).stem().string()), shape,
      flags.dtype.value_or(normalizes ? DType::float32 : DType::uint8));
  if (!is_integer(desc.get_dtype()) && (flags.fix_point || !flags.scales.empty())) {
    fail(ErrorCode::invalid_argument, "the output is ", to_string(desc.get_dtype()),
         ", and only an integer type is quantised; give --dtype int8, say");
  }
  return quantized(labelled_as_picture(desc.with_layout(layout), ""), flags);
}

/// A PNG is made from the finished tensor, so it shows whatever rounding and clipping have lost.
void convert_picture(const ConvertFlags& flags) {
  const auto tensor = load_picture(flags.source.path, describe_picture(flags), flags.picture,
                                   flags.copy, open_device(flags.device));
  names_png(flags.output) ? save_picture(flags.output, *tensor, flags.copy)
                          : save(flags.output, *tensor);
}

}  // namespace

void convert(const ConvertFlags& flags) {
  const bool writes_png = names_png(flags.output);
  if (!writes_png && names_picture(flags.output)) {
    fail(ErrorCode::unsupported, "cannot write ", quote(flags.output),
         ": pictures are written only as .png");
  }
  if (!writes_png) file_format(flags.output);
  // With a shape, a file of any name is raw.
  if (names_picture(flags.source.path) && !flags.source.options.shape)
    return convert_picture(flags);
  flags.picture.refuse_any();
  writes_png ? show_tensor(flags) : convert_tensor(flags);
}

}  // namespace tbuf::command
