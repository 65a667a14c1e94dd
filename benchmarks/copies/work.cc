#include "benchmarks/copies/work.h"

#include <cmath>
#include <cstring>
#include <random>
#include <stdexcept>

#include "tbuf/convert/arithmetic.h"

namespace tbuf::bench {
namespace {

tbuf_dtype code_of(const TensorDesc& desc) { return static_cast<tbuf_dtype>(desc.get_dtype()); }

float scale_of(const TensorDesc& desc) {
  return desc.get_quantization() ? desc.get_quantization().scales()[0] : 1;
}

std::unique_ptr<TensorBuffer> create(const Image& image, const Side& side) {
  // The pool spares each repetition the cost of fresh pages.
  static const Device device = Device::open("cpu?pool=1G");
  const auto [height, width, channels] = image;
  const TensorDesc desc = side.layout == "NHWC"
                              ? TensorDesc("image", {1, height, width, channels}, side.dtype)
                              : TensorDesc("image", {1, channels, height, width}, side.dtype);
  return TensorBuffer::create(desc.with_layout(side.layout).with_quantization(side.quantization),
                              device);
}

/// With values that no conversion saturates, since VART's does not.
void fill(const TensorDesc& desc, void* data) {
  constexpr std::size_t period = 10'007;
  const int width = bit_width(desc.get_dtype());
  std::minstd_rand random;
  std::uniform_real_distribution<double> values(0, is_integer(desc.get_dtype()) ? 127 : 7);
  for (std::size_t i = 0; i < period; ++i) {
    convert::store_element(data, width, i, convert::encode_real(code_of(desc), values(random)));
  }
  const std::size_t size = desc.get_data_size();
  const std::size_t step = period * width / 8;
  for (std::size_t done = step; done < size; done += step) {
    std::memcpy(static_cast<std::byte*>(data) + done, data, std::min(step, size - done));
  }
}

class Reader {
 public:
  Reader(const TensorDesc& desc, const void* data, const Image& image)
      : dtype_(code_of(desc)),
        data_(data),
        pixel_stride_(desc.get_layout() == "NHWC" ? image.channels : 1),
        channel_stride_(desc.get_layout() == "NHWC" ? 1 : image.height * image.width) {}

  double operator()(std::int64_t pixel, std::int64_t channel) const {
    const convert::Bits bits = convert::load_element(
        data_, convert::width_of(dtype_), pixel * pixel_stride_ + channel * channel_stride_);
    return std::bit_cast<double>(convert::cast(dtype_, TBUF_FLOAT64, bits));
  }

 private:
  tbuf_dtype dtype_;
  const void* data_;
  std::int64_t pixel_stride_;
  std::int64_t channel_stride_;
};

double rounding_of(DType dtype, double value) {
  if (is_integer(dtype)) return 1;
  return bit_width(dtype) == 16 ? std::abs(value) / 256 + 1e-7 : 1e-5;
}

}  // namespace

Work::Work(const Image& image, const Side& from, const Side& to, CopyOptions options)
    : image(image), options(std::move(options)), from(create(image, from)), to(create(image, to)) {
  fill(from_desc(), from_data());
}

float Work::factor() const {
  const float stddev = options.stddev.empty() ? 1 : options.stddev[0];
  return scale_of(from_desc()) / stddev / scale_of(to_desc());
}

void Work::check(const std::string& contender, const std::function<void()>& copy,
                 bool subtracts_mean) const {
  to->fill_bytes(0xFF);
  copy();
  const double times = factor();
  const std::int64_t pixels = image.height * image.width;
  const std::int64_t step = pixels * image.channels / 200'000 | 1;
  const Reader read_source(from_desc(), from_data(), image);
  const Reader read_result(to_desc(), to_data(), image);
  const DType dtype = to_desc().get_dtype();
  for (std::int64_t pixel = pixels - 1; pixel >= 0; pixel -= step) {
    for (std::int64_t channel = 0; channel < image.channels; ++channel) {
      const double mean = subtracts_mean && !options.mean.empty() ? options.mean[channel] : 0;
      const std::int64_t origin = options.reverse_channels ? image.channels - 1 - channel : channel;
      const double wanted = (read_source(pixel, origin) - mean) * times;
      const double found = read_result(pixel, channel);
      if (std::abs(found - wanted) <= rounding_of(dtype, wanted)) continue;
      throw std::runtime_error(contender + " gives " + std::to_string(found) + " for " +
                               std::to_string(wanted) + " at pixel " + std::to_string(pixel));
    }
  }
}

}  // namespace tbuf::bench
