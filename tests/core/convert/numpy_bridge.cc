// Lets numpy_test.py call copy_tensor_buffer, through ctypes.
#include <tbuf/tbuf.h>

#include <cstdio>

namespace {

/// As `Side` in numpy_test.py.
struct Side {
  void* data;
  const char* dtype;
  const char* layout;
  const std::int64_t* shape;  ///< A size for each letter of the layout.
  float scale;                ///< Affine, unless it is 0.
  std::int32_t zero_point;
  bool has_fix_point;
  std::int32_t fix_point;
};

std::unique_ptr<tbuf::TensorBuffer> wrap(const Side& side) {
  const std::string layout = side.layout;
  tbuf::Quantization quantization;
  if (side.scale != 0) quantization = tbuf::Quantization::affine(side.scale, side.zero_point);
  if (side.has_fix_point) quantization = tbuf::Quantization::fix_point(side.fix_point);
  const tbuf::TensorDesc desc("array", {side.shape, side.shape + layout.size()},
                              tbuf::parse_dtype(side.dtype));
  return tbuf::TensorBuffer::wrap_host(desc.with_layout(layout).with_quantization(quantization),
                                       side.data);
}

}  // namespace

/// `mean` and `stddev` hold `channels` values each.
extern "C" [[gnu::visibility("default")]] bool copy(const Side* from, const Side* to,
                                                    const float* mean, const float* stddev,
                                                    int channels, bool reverses) try {
  tbuf::TensorBuffer::copy_tensor_buffer(
      wrap(*from).get(), wrap(*to).get(),
      {{mean, mean + channels}, {stddev, stddev + channels}, reverses});
  return true;
} catch (const tbuf::Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return false;
}
