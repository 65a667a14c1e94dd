#pragma once

#include <tbuf/tbuf.h>

#include <array>
#include <functional>
#include <memory>
#include <string>

namespace tbuf::bench {

struct Image {
  std::int64_t height, width, channels;
};

/// One side of a copy. The layout is NHWC or NCHW.
struct Side {
  DType dtype;
  std::string layout = "NHWC";
  Quantization quantization{};
};

/// A copy of one image, on memory that all contenders share.
class Work {
 public:
  Work(const Image& image, const Side& from, const Side& to, CopyOptions options);

  const TensorDesc& from_desc() const { return *from->get_tensor(); }
  const TensorDesc& to_desc() const { return *to->get_tensor(); }
  void* from_data() const { return reinterpret_cast<void*>(from->data().first); }
  void* to_data() const { return reinterpret_cast<void*>(to->data().first); }

  /// What quantising and normalising multiply by. It is the same for all channels.
  float factor() const;

  /// Spoils the destination, runs `copy`, and throws unless the result is right, rounding aside.
  /// A large image is checked at some 200,000 places, spread over all of it.
  void check(const std::string& contender, const std::function<void()>& copy,
             bool subtracts_mean = true) const;

  Image image;
  CopyOptions options;
  std::unique_ptr<TensorBuffer> from;
  std::unique_ptr<TensorBuffer> to;
};

}  // namespace tbuf::bench
