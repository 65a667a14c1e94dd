// What the tests of the frames' interop headers have in common.
#pragma once

#include <gmock/gmock.h>
#include <tbuf/tbuf.h>

#include <algorithm>
#include <future>
#include <random>
#include <span>
#include <vector>

#include "tests/support/refusal.h"
#include "tests/support/values.h"

namespace tbuf {

using Bytes = std::vector<std::uint8_t>;

inline Bytes noise(std::size_t size, unsigned seed = 1) {
  Bytes bytes(size);
  std::ranges::generate(bytes, std::minstd_rand(seed));
  return bytes;
}

inline std::unique_ptr<TensorBuffer> rgb_buffer(int width, int height) {
  return TensorBuffer::create(
      TensorDesc("rgb", {height, width, 3}, DType::uint8).with_layout("HWC"), Device::open("cpu"));
}

/// The frame's pixels, at their own size.
inline Bytes rgb_of(const Frame& frame) {
  const auto rgb = rgb_buffer(frame.width(), frame.height());
  preprocess({frame}, *rgb);
  return values_of<std::uint8_t>(*rgb);
}

inline const void* first_byte(const Frame& frame, std::size_t plane = 0) {
  return reinterpret_cast<const void*>(frame.plane(plane)->data().first);
}

/// A stream whose work waits until `finish` is called.
class PausedStream {
 public:
  PausedStream() {
    // A stream's own thread runs a subclass's virtuals, so this one holds it there.
    TensorBuffer::copy_tensor_buffer(&gate_, behind_gate_.get(), {}, stream);
  }
  PausedStream(const PausedStream&) = delete;
  PausedStream& operator=(const PausedStream&) = delete;
  ~PausedStream() { finish(); }

  void finish() {
    if (!std::exchange(finished_, true)) gate_.opened.set_value();
    stream.synchronize();
  }

  const Stream stream{Device::open("cpu")};

 private:
  struct Gate : TensorBuffer {
    Gate() : TensorBuffer({"gate", {1}, DType::uint8}, location_t::DEVICE_0) {}
    ItemAddress locate_item(std::size_t) override { return {nullptr, 4096}; }
    void read_item(std::size_t, std::size_t, std::span<std::byte>) override { is_open.wait(); }

    std::promise<void> opened;
    std::future<void> is_open = opened.get_future();
  };

  Gate gate_;
  std::unique_ptr<TensorBuffer> behind_gate_ =
      TensorBuffer::create(*gate_.get_tensor(), stream.device());
  bool finished_ = false;
};

}  // namespace tbuf
