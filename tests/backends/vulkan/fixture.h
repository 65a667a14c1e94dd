// A suite whose name begins with Double needs the layer in tests/doubles/vulkan. The others run on
// any driver.
#pragma once

#include <gmock/gmock.h>
#include <tbuf/tbuf.h>

#include <algorithm>
#include <cstdlib>
#include <optional>
#include <random>
#include <string>
#include <tbuf/interop/vulkan.hpp>
#include <vector>

#include "tests/doubles/vulkan/control.h"
#include "tests/support/refusal.h"

namespace tbuf::vulkan_test {

using Bytes = std::vector<std::uint8_t>;
using Buffer = std::unique_ptr<TensorBuffer>;
using vulkan_double::control;

/// The device under test, which is the first of TBUF_TEST_DEVICES.
inline std::string gpu_uri(const std::string& options = "") {
  const char* const listed = std::getenv("TBUF_TEST_DEVICES");
  const std::string all = listed != nullptr ? listed : "vulkan:0";
  return all.substr(0, all.find(' ')) + options;
}

inline TensorDesc bytes_desc(std::size_t size) {
  return {"bytes", {1, static_cast<std::int64_t>(size)}, DType::uint8};
}

inline Bytes noise(std::size_t size, unsigned seed = 1) {
  Bytes bytes(size);
  std::ranges::generate(bytes, std::minstd_rand(seed));
  return bytes;
}

inline Buffer holding_bytes(const Bytes& bytes, const Device& device,
                            MemoryKind kind = MemoryKind::device) {
  Buffer buffer = TensorBuffer::create(bytes_desc(bytes.size()), device, kind);
  buffer->copy_from_host(0, bytes.data(), bytes.size(), 0);
  return buffer;
}

/// Reads by a queued copy, so that it sees what the GPU sees.
inline Bytes seen_by_gpu(TensorBuffer& buffer) {
  Bytes bytes(buffer.get_tensor()->get_data_size());
  const Stream stream(buffer.get_device());
  buffer.copy_to_host(0, bytes.data(), bytes.size(), 0, stream);
  stream.synchronize();
  return bytes;
}

/// While this lives, a device that opens is of that machine of the layer's.
class OnMachine {
 public:
  explicit OnMachine(const char* machine) { setenv("VULKAN_DOUBLE", machine, 1); }
  OnMachine(const OnMachine&) = delete;
  OnMachine& operator=(const OnMachine&) = delete;
  ~OnMachine() { setenv("VULKAN_DOUBLE", "", 1); }
};

}  // namespace tbuf::vulkan_test
