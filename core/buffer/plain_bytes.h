// Where a buffer's bytes are, in the terms of the classes that hand out plain pointers.
#pragma once

#include "tbuf/buffer/tensor_buffer.h"

namespace tbuf {

inline MemoryKind kind_of(const TensorBuffer& buffer) {
  using enum TensorBuffer::location_t;
  const TensorBuffer::location_t location = buffer.get_location();
  if (location == HOST_VIRT) return MemoryKind::host;
  return location == HOST_PHY ? MemoryKind::shared : MemoryKind::device;
}

/// The host's pointer for host memory, else the device's address.
inline void* pointer_to(TensorBuffer& buffer, const Index& index = {}) {
  const bool on_host = kind_of(buffer) == MemoryKind::host;
  return reinterpret_cast<void*>((on_host ? buffer.data(index) : buffer.data_phy(index)).first);
}

/// Whether `pointer` is among the bytes that `pointer_to` gives. `buffer` may be null.
inline bool points_into(const void* pointer, TensorBuffer* buffer) {
  const std::size_t size = buffer != nullptr ? buffer->get_tensor()->get_storage_size() : 0;
  const auto number = [](const void* address) { return reinterpret_cast<std::uintptr_t>(address); };
  return size > 0 && number(pointer) - number(pointer_to(*buffer)) < size;
}

inline TensorDesc bytes_desc(std::string name, std::size_t size) {
  if (!std::in_range<std::int64_t>(size)) {
    throw Error(ErrorCode::invalid_argument, std::to_string(size) + " bytes are too many");
  }
  return {std::move(name), {static_cast<std::int64_t>(size)}, DType::uint8};
}

}  // namespace tbuf
