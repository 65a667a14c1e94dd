// What the tests over the XRT layer share.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <fstream>
#include <string>
#include <vector>

#include "tbuf/tbuf.h"
#include "tests/doubles/xrt/design.h"
#include "tests/doubles/xrt/layer.h"
#include "tests/support/refusal.h"

namespace tbuf::xrt_test {

using Bytes = std::vector<std::uint8_t>;

inline std::string write_file(const std::string& name, const std::string& bytes) {
  std::string path = testing::TempDir() + name;
  std::ofstream(path, std::ios::binary) << bytes;
  return path;
}

inline const std::string& xclbin_path() {
  static const std::string path = write_file("design.xclbin", xrt_layer::make_xclbin());
  return path;
}

inline TensorDesc bytes_desc(std::size_t size) {
  return {"bytes", {1, static_cast<std::int64_t>(size)}, DType::uint8};
}

/// Repeats only every 251 bytes, so that a shift by blocks or pages shows.
inline Bytes pattern(std::size_t size, std::size_t seed = 0) {
  Bytes bytes(size);
  for (std::size_t i = 0; i < size; ++i) bytes[i] = (i + seed) % 251;
  return bytes;
}

/// The bank that its address lies in.
inline std::uint64_t bank_of(TensorBuffer& buffer) {
  return buffer.data_phy().first / xrt_layer::bank_base(0) - 1;
}

/// The buffer's bytes as a kernel would find them.
inline std::span<std::uint8_t> on_card(TensorBuffer& buffer) {
  const auto [address, size] = buffer.data_phy();
  std::byte* first = xrt_layer::card_bytes(buffer.get_device().ordinal(), address, size).data();
  return {reinterpret_cast<std::uint8_t*>(first), size};
}

/// The same as they are in the mapping, with no sync.
inline std::span<std::uint8_t> on_host(TensorBuffer& buffer) {
  return {reinterpret_cast<std::uint8_t*>(buffer.data().first), buffer.data().second};
}

inline Bytes copy_of(std::span<const std::uint8_t> bytes) { return {bytes.begin(), bytes.end()}; }

inline Bytes fetch(TensorBuffer& buffer) {
  Bytes bytes(buffer.get_tensor()->get_data_size());
  buffer.copy_to_host(0, bytes.data(), bytes.size(), 0);
  return bytes;
}

inline std::unique_ptr<TensorBuffer> filled(const Bytes& bytes, const Device& device,
                                            MemoryKind kind = MemoryKind::shared) {
  auto buffer = TensorBuffer::create(bytes_desc(bytes.size()), device, kind);
  buffer->copy_from_host(0, bytes.data(), bytes.size(), 0);
  return buffer;
}

}  // namespace tbuf::xrt_test
