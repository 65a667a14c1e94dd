// Whole tensors to and from vectors.
#pragma once

#include <tbuf/tbuf.h>

#include <vector>

namespace tbuf {

template <class T>
std::vector<T> values_of(TensorBuffer& buffer) {
  const Access<const T> all = buffer.read<T>();
  return {all.begin(), all.end()};
}

template <class T>
void set_values(TensorBuffer& buffer, const std::vector<T>& values) {
  buffer.copy_from_host(0, values.data(), values.size() * sizeof(T), 0);
}

template <class T>
std::unique_ptr<TensorBuffer> holding(const TensorDesc& desc, const std::vector<T>& values,
                                      const Device& device, MemoryKind kind = MemoryKind::shared) {
  auto buffer = TensorBuffer::create(desc, device, kind);
  set_values(*buffer, values);
  return buffer;
}

}  // namespace tbuf
