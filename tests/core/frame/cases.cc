#include "tests/core/frame/cases.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <random>

#include "tbuf/abi/failure.h"

namespace tbuf::frame_cases {
namespace {

class Dice {
 public:
  explicit Dice(unsigned seed) : engine_(seed) {}

  int between(int low, int high) { return low + static_cast<int>(engine_() % (high - low + 1)); }
  bool one_in(int count) { return between(1, count) == 1; }

  template <class T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[between(0, static_cast<int>(choices.size()) - 1)];
  }

  /// Some noise is only black and white, which makes a cubic overshoot the most.
  Bytes noise(std::size_t size) {
    const bool is_harsh = one_in(4);
    Bytes bytes(size);
    for (std::uint8_t& byte : bytes) byte = is_harsh ? 255 * (engine_() % 2) : engine_() % 256;
    return bytes;
  }

  /// Tiny, or a whole multiple of `output`, or anything from far smaller to far larger.
  int source_side(int output, int most) {
    if (one_in(8)) return between(1, 4);
    const int times = pick({1, 2, 3, 5, 9, 24});
    return std::min(one_in(4) ? output * times : between(1, output * times), most);
  }

 private:
  std::minstd_rand engine_;
};

Picture make_picture(Dice& dice, PixelFormat format, int width, int height) {
  using enum PixelFormat;
  if (format == yuyv || format == uyvy) width += width % 2;
  Picture picture{format, static_cast<ColorSpace>(dice.between(0, 3)), width, height};
  const auto add_plane = [&](int rows, int row_size) {
    const std::size_t pitch = row_size + (dice.one_in(3) ? 0 : dice.between(1, 70));
    picture.planes.push_back({pitch, dice.noise((rows - 1) * pitch + row_size)});
  };
  constexpr int pixel_sizes[] = {1, 1, 1, 2, 2, 1, 3, 3, 4, 4};
  add_plane(height, width * pixel_sizes[static_cast<int>(format)]);
  if (format == nv12 || format == nv21) add_plane((height + 1) / 2, (width + 1) / 2 * 2);
  for (int i = 0; i < 2 && format == i420; ++i) add_plane((height + 1) / 2, (width + 1) / 2);
  return picture;
}

Rect make_area(Dice& dice, const Picture& picture) {
  if (dice.one_in(2)) return {0, 0, picture.width, picture.height};
  const int width = dice.between(1, picture.width);
  const int height = dice.between(1, picture.height);
  return {dice.between(0, picture.width - width), dice.between(0, picture.height - height), width,
          height};
}

TensorDesc quantized(Dice& dice, const TensorDesc& desc) {
  if (!is_integer(desc.get_dtype()) || dice.one_in(3)) return desc;
  if (dice.one_in(3)) return desc.with_quantization(Quantization::fix_point(dice.between(-2, 5)));
  if (dice.one_in(2)) return desc.with_quantization(Quantization::affine(0.37F, 3));
  const std::string& layout = desc.get_layout();
  const int axis = layout.find('C') == layout.npos || dice.one_in(4)
                       ? dice.between(0, static_cast<int>(layout.size()) - 1)
                       : static_cast<int>(layout.find('C'));
  std::vector<float> scales(desc.get_shape()[axis]);
  for (float& scale : scales) scale = static_cast<float>(dice.between(2, 300)) / 100;
  return desc.with_quantization(Quantization::affine(scales, {dice.between(0, 7)}, axis));
}

TensorDesc make_output(Dice& dice, int frames) {
  std::string layout = dice.pick({"NCHW", "NHWC", "NCHW", "NHWC", "NCHW", "NWHC", "CHWN", "NHW"});
  if (frames == 1 && dice.one_in(4)) std::erase(layout, 'N');
  std::vector<std::int64_t> shape;
  for (const char letter : layout) {
    if (letter == 'N') shape.push_back(frames + (layout[0] == 'N' && dice.one_in(4) ? 1 : 0));
    if (letter == 'C') shape.push_back(dice.one_in(6) ? 1 : 3);
    if (letter == 'H') shape.push_back(dice.between(1, 12));
    if (letter == 'W') shape.push_back(dice.between(1, dice.pick({5, 40, 100})));
  }
  const DType dtype = dice.one_in(2) ? dice.pick({DType::uint8, DType::int8, DType::float32})
                                     : static_cast<DType>(dice.between(1, 17));
  const TensorDesc desc = quantized(dice, TensorDesc("input", shape, dtype).with_layout(layout));
  if (bit_width(dtype) < 8 || dice.one_in(2)) return desc;
  if (layout == "NCHW" && dice.one_in(2)) {
    return desc.with_format(static_cast<Format>(dice.between(1, 6)));
  }
  std::vector<std::int64_t> strides(shape.size());
  std::int64_t stride = dice.one_in(5) ? 2 : 1;
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    strides[axis] = stride;
    stride = stride * shape[axis] + dice.pick({0, 0, 1, 13});
  }
  return desc.with_strides(strides);
}

}  // namespace

Case::Case(unsigned seed) : seed(seed), output("input", {}, DType::uint8) {
  Dice dice(seed * 2654435761U + 1);
  const int frames = dice.pick({1, 1, 2, 3});
  output = make_output(dice, frames);
  before = dice.noise(output.get_storage_size());
  for (int i = 0; i < frames; ++i) {
    if (i == 0 || dice.one_in(2)) {
      const auto format = static_cast<PixelFormat>(i == 0 ? seed % 10 : dice.between(0, 9));
      const int width = dice.source_side(size('W'), 700);
      pictures.push_back(make_picture(dice, format, width, dice.source_side(size('H'), 50)));
    }
    crops.push_back({pictures.size() - 1, make_area(dice, pictures.back())});
  }

  options.filter = static_cast<Filter>(seed / 10 % 3);
  options.antialias = seed / 30 % 2 == 1;
  options.fit = static_cast<Fit>(seed / 60 % 3);
  options.order = dice.pick({ChannelOrder::rgb, ChannelOrder::bgr});
  options.pad = dice.between(0, 255);
  if (size('C') == 3) options.pad = {dice.between(0, 255), dice.between(0, 255), 114};
  options.mean.resize(dice.pick({0, 1, size('C')}));
  options.stddev.resize(dice.pick({0, 1, size('C')}));
  for (float& mean : options.mean) mean = static_cast<float>(dice.between(0, 1280)) / 10;
  for (float& stddev : options.stddev) stddev = dice.pick({1.0F, 1.7F, -3.0F, 57.375F});
}

int Case::size(char letter) const {
  const std::size_t axis = output.get_layout().find(letter);
  return axis == std::string::npos ? 1 : static_cast<int>(output.get_shape()[axis]);
}

std::string Case::to_string() const {
  std::string text = plugin::concat("seed ", seed, " into ", output.to_string());
  for (const auto& [index, area] : crops) {
    text += plugin::concat("; format ", static_cast<int>(pictures[index].format), ", ", area.width,
                           "x", area.height, " at (", area.x, ", ", area.y, ")");
  }
  return text;
}

GuardedBytes::GuardedBytes(std::span<const std::uint8_t> bytes, bool guards_the_end) {
  const std::size_t page = sysconf(_SC_PAGESIZE);
  const std::size_t open = (bytes.size() + page - 1) / page * page;
  void* pages = mmap(nullptr, open + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) throw std::bad_alloc();
  mapping_ = {static_cast<std::uint8_t*>(pages), open + 2 * page};
  mprotect(mapping_.data() + page, open, PROT_READ | PROT_WRITE);
  bytes_ = mapping_.subspan(page + (guards_the_end ? open - bytes.size() : 0), bytes.size());
  std::ranges::copy(bytes, bytes_.begin());
}

GuardedBytes::~GuardedBytes() { munmap(mapping_.data(), mapping_.size()); }

}  // namespace tbuf::frame_cases
