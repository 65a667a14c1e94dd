#include <algorithm>

#include "core/io/atomic_file.h"
#include "tools/tbuf/commands.h"
#include "tools/tbuf/destination.h"
#include "tools/tbuf/output.h"
#include "tools/tbuf/picture_tensors.h"
#include "tools/tbuf/pieces.h"

namespace tbuf::command {
namespace {

bool quantizes(const ConvertFlags& flags) { return flags.fix_point || !flags.scales.empty(); }

/// Gives `desc` the quantisation of the flags, if they have one.
TensorDesc quantized(const TensorDesc& desc, const ConvertFlags& flags) {
  if (!quantizes(flags)) return desc;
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

void require_one_tensor(const TensorFile& file, const Source& source) {
  if (file.names().size() == 1) return;
  fail(ErrorCode::invalid_argument, quote(source.path), " holds ", file.names().size(), " tensors",
       file.names().empty() ? "" : "; pick one with --tensor: " + quote_all(file.names()));
}

TensorConversion plan_one_tensor(const TensorFile& file, const ConvertFlags& flags) {
  require_one_tensor(file, flags.source);
  TensorDesc from = file.describe(file.names().front()).with_layout(flags.from_layout);
  TensorDesc to =
      permuted(from, flags.to_layout).with_dtype(flags.dtype.value_or(from.get_dtype()));
  TensorDesc& integers = is_integer(to.get_dtype()) ? to : from;
  integers = quantized(integers, flags);
  return {from, to, flags.copy};
}

/// `--dtype` changes the tensors of its own kind, so that float16 leaves a model's indices alone.
std::vector<TensorConversion> plan_whole_file(const TensorFile& file, const ConvertFlags& flags) {
  const auto kind_of = [](DType dtype) {
    return std::pair(is_floating_point(dtype), is_integer(dtype));
  };
  std::vector<TensorConversion> conversions;
  bool takes_dtype = false;
  for (const std::string& name : file.names()) {
    const TensorDesc desc = file.describe(name);
    const bool changes = flags.dtype && kind_of(*flags.dtype) == kind_of(desc.get_dtype());
    conversions.push_back({desc, changes ? desc.with_dtype(*flags.dtype) : desc});
    takes_dtype |= changes;
  }
  if (flags.dtype && !takes_dtype) {
    fail(ErrorCode::invalid_argument, "--dtype ", to_string(*flags.dtype),
         " changes only the tensors of its own kind, and ", quote(flags.source.path),
         " has none; pick one with --tensor: ", quote_all(file.names()));
  }
  return conversions;
}

void convert_tensors(const ConvertFlags& flags, Destination& destination) {
  const CopyOptions& copy = flags.copy;
  if (flags.from_layout.empty() &&
      (copy.mean.size() > 1 || copy.stddev.size() > 1 || copy.reverse_channels)) {
    fail(ErrorCode::invalid_argument,
         "say which axis holds the channels, with --layout NHWC or NHWC:NCHW, say");
  }
  const TensorFile file = open_source(flags.source);
  const bool is_whole_file = file.names().size() > 1 && holds_several(flags.output) &&
                             flags.from_layout.empty() && !normalizes(copy) && !quantizes(flags);
  const std::vector<TensorConversion> conversions =
      is_whole_file ? plan_whole_file(file, flags) : std::vector{plan_one_tensor(file, flags)};

  const Device device = open_device(flags.device);
  ProgressBar progress;
  destination.take_after(file);
  for (const TensorConversion& conversion : conversions) {
    destination.add(conversion.to, converted_pieces(file, conversion, device, progress));
  }
  destination.write(progress);
  destination.commit();
  progress.erase();

  const TensorDesc& result = conversions.front().to;
  if (!flags.dtype && truncates(copy, result)) {
    print_warning(concat("the output is ", to_string(result.get_dtype()),
                         " like the input, so the results of --mean and --std are truncated; "
                         "give --dtype float32 to keep them"));
  }
}

/// The flags say how the tensor was made from a picture, and the PNG has that undone.
void show_tensor(const ConvertFlags& flags) {
  Source source = flags.source;
  source.options.kind = MemoryKind::device;
  const TensorFile file = open_source(source);
  require_one_tensor(file, source);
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
  const TensorDesc desc(
      source.options.tensor.value_or(std::filesystem::path(source.path).stem().string()), shape,
      flags.dtype.value_or(normalizes(flags.copy) ? DType::float32 : DType::uint8));
  if (!is_integer(desc.get_dtype()) && quantizes(flags)) {
    fail(ErrorCode::invalid_argument, "the output is ", to_string(desc.get_dtype()),
         ", and only an integer type is quantised; give --dtype int8, say");
  }
  return quantized(labelled_as_picture(desc.with_layout(layout), ""), flags);
}

std::unique_ptr<TensorBuffer> read_picture(const ConvertFlags& flags) {
  return load_picture(flags.source.path, describe_picture(flags), flags.picture, flags.copy,
                      open_device(flags.device));
}

}  // namespace

void convert(const ConvertFlags& flags) {
  // With a shape, a file of any name is raw.
  const bool reads_picture = names_picture(flags.source.path) && !flags.source.options.shape;
  if (!reads_picture) flags.picture.refuse_any();
  if (flags.compress && format_named_by(flags.output) != FileFormat::npz) {
    throw UsageError("--compress is for an output named .npz");
  }

  if (names_png(flags.output)) {
    AtomicFile::require_writable(flags.output);
    if (!reads_picture) return show_tensor(flags);
    // It is made from the finished tensor, so it shows whatever rounding and clipping have lost.
    return save_picture(flags.output, *read_picture(flags), flags.copy);
  }
  if (names_picture(flags.output)) {
    fail(ErrorCode::unsupported, "cannot write ", quote(flags.output),
         ": pictures are written only as .png");
  }

  Destination destination(flags.output, {&flags.source.path, 1});
  if (flags.compress) destination.compress();
  if (!reads_picture) return convert_tensors(flags, destination);
  ProgressBar progress;
  destination.add(read_picture(flags));
  destination.write(progress);
  destination.commit();
}

}  // namespace tbuf::command
