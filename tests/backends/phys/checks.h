// What the tests of phys and of sharing have in common, on the host and in the guest.
#pragma once

#include <gmock/gmock.h>
#include <tbuf/tbuf.h>

#include <vector>

#include "backends/posix/descriptor.h"

namespace tbuf::phys_test {

using Bytes = std::vector<std::uint8_t>;
using Buffer = std::unique_ptr<TensorBuffer>;
using Type = MemoryHandle::Type;

inline TensorDesc bytes_desc(std::size_t size) {
  return {"frame", {1, static_cast<std::int64_t>(size)}, DType::uint8};
}

inline Buffer create(const Device& device, std::size_t size) {
  return TensorBuffer::create(bytes_desc(size), device);
}

inline Buffer import_as(Type type, int descriptor, std::size_t size, const Device& device,
                        std::uint64_t offset = 0) {
  return TensorBuffer::import_memory(
      bytes_desc(size), {type, static_cast<std::uint64_t>(descriptor), offset}, device);
}

/// Owns the descriptor of an exported handle.
inline posix::Descriptor own(const MemoryHandle& handle) {
  return posix::Descriptor(static_cast<int>(handle.value));
}

/// Never zero, and with no period that divides a line or a page.
inline Bytes pattern(std::size_t size, unsigned seed = 0) {
  Bytes bytes(size);
  for (std::size_t i = 0; i < size; ++i) bytes[i] = 1 + (i + seed * 7) % 251;
  return bytes;
}

inline std::span<std::uint8_t> host_bytes(TensorBuffer& buffer) {
  const auto [address, size] = buffer.data();
  return {reinterpret_cast<std::uint8_t*>(address), size};
}

inline Bytes copy_of(std::span<const std::uint8_t> bytes) { return {bytes.begin(), bytes.end()}; }

inline void store(TensorBuffer& buffer, const Bytes& bytes, std::size_t offset = 0) {
  buffer.copy_from_host(0, bytes.data(), bytes.size(), offset);
}

inline Bytes load(TensorBuffer& buffer) {
  Bytes bytes(buffer.get_tensor()->get_data_size());
  buffer.copy_to_host(0, bytes.data(), bytes.size(), 0);
  return bytes;
}

/// Matches a callable that throws an Error with this code, whose message holds the words.
inline auto refuses(ErrorCode code, const std::string& words) {
  return testing::Throws<Error>(
      testing::AllOf(testing::Property(&Error::code, code),
                     testing::Property(&Error::what, testing::HasSubstr(words))));
}

inline std::function<void()> opening(const std::string& uri) {
  return [uri] { Device::open(uri); };
}

}  // namespace tbuf::phys_test
