#pragma once

#include <cstdint>
#include <filesystem>
#include <iosfwd>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tbuf/buffer/tensor_buffer.h"

namespace tbuf {

/// A tensor as a value. Copies share its memory, which lives as long as any of them; a member that
/// gives this one other memory leaves the copies as they were.
///
/// With a stream, `from_data`, `clone`, `fill`, `memset`, `arange` and `copy_from_*` only queue
/// their work. `to_*` and `save` take their turn on it, and return when complete.
class TBUF_API Tensor {
 public:
  /// Holds nothing: it has no dtype and no device, and asking for them throws.
  Tensor() = default;
  /// Allocates the device's own memory, with any contents.
  Tensor(std::vector<std::int64_t> shape, DType dtype, const Device& device = Device::open());
  /// These two share the buffer's memory, and keep its name, layout and quantisation.
  explicit Tensor(std::shared_ptr<TensorBuffer> buffer) : buffer_(std::move(buffer)) {}
  explicit Tensor(TensorBuffer& buffer);

  static Tensor create(std::vector<std::int64_t> shape, DType dtype,
                       const Device& device = Device::open());
  /// Copies from the host to the device.
  static Tensor from_data(const void* host, std::vector<std::int64_t> shape, DType dtype,
                          const Device& device = Device::open(),
                          const std::optional<Stream>& stream = {});
  /// Borrows. `data` is an address on the device, so on `cpu` a pointer.
  static Tensor from_data_reference(void* data, std::vector<std::int64_t> shape, DType dtype,
                                    const Device& device);

  /// Any format of `tbuf::load`. `name` picks one of several tensors.
  static Tensor load(const std::filesystem::path& path, const Device& device = Device::open(),
                     const std::optional<std::string>& name = {});
  /// Reads headerless data. One size may be -1, and is then inferred.
  static Tensor loadbinary(const std::filesystem::path& path, std::vector<std::int64_t> shape,
                           DType dtype, const Device& device = Device::open());
  /// The extension picks the format.
  void save(const std::filesystem::path& path, const std::optional<Stream>& stream = {}) const;

  // ---- What it is ----

  const std::vector<std::int64_t>& shape() const;
  std::size_t ndim() const { return shape().size(); }
  /// A negative axis counts from the end.
  std::int64_t size(int axis) const;
  /// The product of the sizes from `axis` on, so `offset(axis + 1)` is a dense axis's stride.
  std::size_t offset(std::size_t axis) const;
  std::size_t numel() const;
  std::size_t bytes() const;
  bool empty() const { return numel() == 0; }
  DType dtype() const;
  Device device() const;
  /// Whether the host may dereference `ptr()`.
  bool is_host() const;

  /// The same memory, for scoped access, converting copies and runners. Null if it holds nothing.
  const std::shared_ptr<TensorBuffer>& buffer() const { return buffer_; }

  /// The first element's address on its device, or null if it is empty. Throws unless `T` is void
  /// or the dtype's type, and if the elements have gaps between them.
  template <class T = void>
  T* ptr() const {
    if constexpr (!std::is_void_v<T>) check_dtype(dtype_of<T>());
    return static_cast<T*>(address());
  }

  /// Throws unless an element has this many bytes.
  void self_byte_check(std::size_t type_bytes) const;

  // ---- Other tensors ----

  /// These three are views of the same memory, and follow TensorBuffer's rules. They never copy.
  [[nodiscard]] Tensor slice(int axis, std::int64_t begin, std::int64_t end,
                             std::int64_t step = 1) const;
  [[nodiscard]] Tensor reshape(const std::vector<std::int64_t>& shape) const;
  [[nodiscard]] Tensor transpose(const std::vector<int>& axes = {}) const;

  /// These two share the memory if it is already there, and otherwise copy. Devices that differ
  /// only in `pool` are one place, and the result then keeps the device that it had.
  [[nodiscard]] Tensor to_device(const Device& device = Device::open(),
                                 const std::optional<Stream>& stream = {}) const;
  [[nodiscard]] Tensor to_host(const std::optional<Stream>& stream = {}) const;

  /// These always copy, on the same device. A change of dtype dequantises.
  [[nodiscard]] Tensor to_dtype(DType dtype, const std::optional<Stream>& stream = {}) const;
  [[nodiscard]] Tensor to_float(const std::optional<Stream>& stream = {}) const;
  [[nodiscard]] Tensor to_half(const std::optional<Stream>& stream = {}) const;
  [[nodiscard]] Tensor clone(const std::optional<Stream>& stream = {}) const;

  // ---- Giving this one other memory ----

  void create_(std::vector<std::int64_t> shape, DType dtype, const Device& device = Device::open());
  void reference(void* data, std::vector<std::int64_t> shape, DType dtype, const Device& device);
  void to_device_(const Device& device = Device::open(), const std::optional<Stream>& stream = {});
  void to_host_(const std::optional<Stream>& stream = {});
  void release() { buffer_.reset(); }

  // ---- Contents ----

  /// Sets every element to a number, as `TensorBuffer::fill` does.
  template <class T>
  void fill(T value, const std::optional<Stream>& stream = {}) {
    if (buffer_) buffer_->fill(value, stream);
  }
  void memset(unsigned char value = 0, const std::optional<Stream>& stream = {});
  /// Stores 0, 1, 2, ... in row-major order, saturating at the dtype's largest value.
  void arange(const std::optional<Stream>& stream = {});
  /// These two read `bytes()` bytes, which must stay valid until the copy has run.
  void copy_from_host(const void* host, const std::optional<Stream>& stream = {});
  void copy_from_device(const void* address, const std::optional<Stream>& stream = {});

  /// Writes the dtype, the shape, and up to `lines` lines of stored values from element `offset`.
  void print(std::ostream& out, std::string_view prefix = "Tensor", std::size_t offset = 0,
             std::size_t per_line = 10, std::size_t lines = 1) const;
  /// The same, to standard output.
  void print(std::string_view prefix = "Tensor", std::size_t offset = 0, std::size_t per_line = 10,
             std::size_t lines = 1) const;

 private:
  TBUF_LOCAL TensorBuffer& held() const;
  void check_dtype(DType wanted) const;
  void* address() const;

  std::shared_ptr<TensorBuffer> buffer_;
};

}  // namespace tbuf
