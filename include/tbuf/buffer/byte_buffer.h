#pragma once

#include <cstddef>
#include <memory>

#include "tbuf/buffer/tensor_buffer.h"

namespace tbuf {

/// Bytes that it owns or borrows, on the host unless a device is named. It never frees what it
/// borrowed, and none of its members writes there. A call that throws changes nothing.
class TBUF_API ByteBuffer {
 public:
  /// An empty owner, as one that was moved from is too.
  ByteBuffer() noexcept = default;
  /// Owns `length` zeros in the device's own memory.
  explicit ByteBuffer(std::size_t length, const Device& device = Device::open("cpu"));
  /// Borrows. `data` is an address on the device, so on `cpu` a pointer.
  ByteBuffer(void* data, std::size_t length, const Device& device = Device::open("cpu"));

  /// A copy of an owner owns a copy of its bytes. A copy of a borrower borrows the same ones.
  ByteBuffer(const ByteBuffer& other);
  ByteBuffer(ByteBuffer&& other) noexcept;
  /// Lets go of what it held, and becomes such a copy.
  ByteBuffer& operator=(const ByteBuffer& other);
  ByteBuffer& operator=(ByteBuffer&& other) noexcept;

  /// Grows to `length`, keeping the contents and adding zeros. It never shrinks, and a borrower
  /// cannot grow.
  void resize(std::size_t length);

  /// Lets go of what it held, and borrows instead. Bytes that it owns cannot be borrowed.
  void reset(void* data, std::size_t length, const Device& device = Device::open("cpu"));

  /// An address on its device, so on `cpu` a pointer. Null while it is empty.
  void* data() const;
  std::size_t length() const;
  bool empty() const { return length() == 0; }
  bool is_borrowed() const { return borrowed_; }
  Device device() const;

  /// The same bytes as uint8 [length], with no copy: the portable way to read and write them.
  std::unique_ptr<TensorBuffer> view() const;
  /// The same bytes as any tensor that fits in them.
  std::unique_ptr<TensorBuffer> view(const TensorDesc& desc) const;

 private:
  std::unique_ptr<TensorBuffer> bytes_;
  bool borrowed_ = false;
};

}  // namespace tbuf
