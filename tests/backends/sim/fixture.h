#pragma once

#include <gmock/gmock.h>
#include <sys/resource.h>
#include <tbuf/tbuf.h>
#include <unistd.h>

#include <algorithm>
#include <memory>
#include <vector>

namespace tbuf::sim {

using Buffer = std::unique_ptr<TensorBuffer>;
using Bytes = std::vector<std::uint8_t>;

inline TensorDesc bytes(const char* name, std::int64_t size) {
  return {name, {1, size}, DType::uint8};
}

inline std::uint8_t* raw(const Buffer& buffer) {
  return reinterpret_cast<std::uint8_t*>(buffer->data().first);
}

/// One load, which the compiler keeps.
inline std::uint8_t peek(const void* bytes, std::size_t offset) {
  return static_cast<const volatile std::uint8_t*>(bytes)[offset];
}

inline std::uint8_t peek(const Buffer& buffer, std::size_t offset) {
  return peek(raw(buffer), offset);
}

/// Matches a callable that throws `hazard`, with each of `words` in its message.
template <class... Words>
auto reports(const Words&... words) {
  using testing::AllOf;
  return testing::Throws<Error>(
      AllOf(testing::Property(&Error::code, ErrorCode::hazard),
            testing::Property(&Error::what, testing::HasSubstr(words))...));
}

/// Queued work does not start here until something waits for it.
class SimTest : public testing::Test {
 protected:
  Buffer create(const char* name, std::int64_t size, MemoryKind kind = MemoryKind::shared) const {
    return TensorBuffer::create(bytes(name, size), device_, kind);
  }

  /// Holds `value` on both sides.
  Buffer filled(const char* name, std::int64_t size, std::uint8_t value = 1) const {
    Buffer buffer = create(name, size);
    buffer->fill_bytes(value);
    return buffer;
  }

  void device_fills(const Buffer& buffer, std::uint8_t value) const {
    buffer->fill_bytes(value, stream_);
    stream_.synchronize();
  }

  Bytes device_reads(const Buffer& buffer) const {
    Bytes seen(buffer->get_tensor()->get_data_size());
    buffer->copy_to_host(0, seen.data(), seen.size(), 0, stream_);
    stream_.synchronize();
    return seen;
  }

  Device device_ = Device::open("sim?latency=600000000");
  Stream stream_{device_};
  const std::int64_t page_ = sysconf(_SC_PAGESIZE);
};

/// Each of its deaths is that of a new process, which leaves no core dump.
class SimDeathTest : public SimTest {
 protected:
  SimDeathTest() {
    GTEST_FLAG_SET(death_test_style, "threadsafe");
    const rlimit no_core{};
    setrlimit(RLIMIT_CORE, &no_core);
  }
};

/// Returns a runner whose job copies bytes from "x" to "y".
inline std::unique_ptr<Runner> copying_runner(const Device& device, std::int64_t size) {
  return Runner::create({.inputs = {bytes("x", size)}, .steps = {{Op("convert"), {"x"}, {"y"}}}},
                        device);
}

}  // namespace tbuf::sim
