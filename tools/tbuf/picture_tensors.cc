#include "tools/tbuf/picture_tensors.h"

#include <algorithm>
#include <cmath>

#include "core/base/text.h"
#include "tools/tbuf/picture/picture.h"

namespace tbuf::command {
namespace {

std::string extension_of(const std::string& path) {
  return to_lower(std::filesystem::path(path).extension().string());
}

/// An axis that the layout lacks has size 1.
std::int64_t size_along(const TensorDesc& desc, char letter) {
  const std::size_t axis = desc.get_layout().find(letter);
  return axis == std::string::npos ? 1 : desc.get_shape()[axis];
}

/// Returns the only layout that the shape allows, or nothing.
std::string plain_layout(const TensorDesc& desc) {
  const std::vector<std::int64_t>& shape = desc.get_shape();
  if (shape.size() == 2) return "HW";
  if (shape.size() != 3 && shape.size() != 4) return "";
  if (desc.get_format() != Format::linear) return "NCHW";
  const auto may_be_channels = [](std::int64_t size) { return size == 1 || size == 3; };
  const bool channels_first = may_be_channels(shape[shape.size() - 3]);
  if (channels_first == may_be_channels(shape.back())) return "";
  return concat(shape.size() == 4 ? "N" : "", channels_first ? "CHW" : "HWC");
}

/// Returns the options of the copy that undoes one with `done`.
CopyOptions inverse_of(const CopyOptions& done, std::size_t channels) {
  const auto of_channel = [&](const char* flag, const std::vector<float>& values,
                              std::size_t channel, float if_none) {
    if (values.size() <= 1) return values.empty() ? if_none : values.front();
    if (values.size() != channels) {
      fail(ErrorCode::invalid_argument, flag, " has ", values.size(),
           " values, and the number of channels is ", channels);
    }
    return values[done.reverse_channels ? channels - 1 - channel : channel];
  };
  CopyOptions undo{.reverse_channels = done.reverse_channels};
  for (std::size_t channel = 0; channel < channels; ++channel) {
    const float stddev = of_channel("--std", done.stddev, channel, 1);
    if (!std::isfinite(1 / stddev)) {
      fail(ErrorCode::invalid_argument, "--std ", stddev, " cannot be undone");
    }
    undo.mean.push_back(-of_channel("--mean", done.mean, channel, 0) / stddev);
    undo.stddev.push_back(1 / stddev);
  }
  return undo;
}

}  // namespace

bool names_png(const std::string& path) { return extension_of(path) == ".png"; }

bool names_picture(const std::string& path) {
  constexpr std::string_view extensions[] = {".png", ".jpg", ".jpeg", ".jpe", ".jfif"};
  return std::ranges::count(extensions, extension_of(path)) != 0;
}

TensorDesc labelled_as_picture(const TensorDesc& desc, std::string_view remedy) {
  const std::string layout = desc.get_layout().empty() ? plain_layout(desc) : desc.get_layout();
  if (layout.empty()) {
    fail(ErrorCode::invalid_argument, "the shape of ", desc.to_string(),
         " does not say where a picture's rows, columns and 1 or 3 channels are; ", remedy);
  }
  if (layout.find_first_not_of("NCHW") != layout.npos || layout.find('H') == layout.npos ||
      layout.find('W') == layout.npos) {
    fail(ErrorCode::invalid_argument, "a picture's layout has H and W, and no other letters but N ",
         "and C, so it cannot be ", layout);
  }
  const TensorDesc labelled = desc.with_layout(layout);
  if (const std::int64_t channels = size_along(labelled, 'C');
      channels != 1 && channels != 3 && channels != -1) {
    fail(ErrorCode::invalid_argument, labelled.to_string(), " has ", channels,
         " channels, and a picture has 1 or 3");
  }
  return labelled;
}

std::unique_ptr<TensorBuffer> load_picture(const std::string& path, const TensorDesc& wanted,
                                           const PictureFlags& flags, const CopyOptions& copy,
                                           const Device& device) {
  const Frame frame = picture::read(path);
  const PictureFlags::Size size =
      flags.size.value_or(PictureFlags::Size{frame.width(), frame.height()});
  std::vector<std::int64_t> shape = wanted.get_shape();
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    const char letter = wanted.get_layout()[axis];
    const bool is_side = letter == 'H' || letter == 'W';
    const int side = letter == 'H' ? size.height : size.width;
    if (letter == 'N' && (axis == 0 || shape[axis] == -1)) shape[axis] = 1;
    if (shape[axis] == -1) shape[axis] = is_side ? side : 3;
    if (is_side && flags.size && shape[axis] != side) {
      fail(ErrorCode::invalid_argument, "--size is ", size.width, "x", size.height,
           ", and the tensor's ", letter == 'H' ? "height" : "width", " is ", shape[axis]);
    }
  }

  PreprocessOptions options = flags.options;
  options.mean = copy.mean;
  options.stddev = copy.stddev;
  if (copy.reverse_channels) options.order = ChannelOrder::bgr;
  auto tensor = TensorBuffer::create(wanted.with_shape(shape), device);
  preprocess({frame}, *tensor, options);
  return tensor;
}

void save_picture(const std::string& path, TensorBuffer& tensor, const CopyOptions& copy) {
  const TensorDesc& desc = *tensor.get_tensor();
  std::string layout;
  std::vector<std::int64_t> shape;
  for (const char letter : {'N', 'H', 'W', 'C'}) {
    if (desc.get_layout().find(letter) == std::string::npos) continue;
    layout += letter;
    shape.push_back(size_along(desc, letter));
  }
  // A scale of 1 makes the copy round and saturate.
  const auto levels = TensorBuffer::create(TensorDesc(desc.get_name(), shape, DType::uint8)
                                               .with_layout(layout)
                                               .with_quantization(Quantization::affine(1)),
                                           Device::open("cpu"));
  const std::int64_t channels = size_along(desc, 'C');
  CopyOptions undo = inverse_of(copy, channels);
  undo.reverse_channels = undo.reverse_channels && channels > 1;
  TensorBuffer::copy_tensor_buffer(&tensor, levels.get(), undo);
  if (layout.back() != 'C') shape.push_back(1);
  picture::write_png(path, *levels->view({desc.get_name(), shape, DType::uint8}));
}

}  // namespace tbuf::command
