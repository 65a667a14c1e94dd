#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "tbuf/buffer/access.h"
#include "tbuf/buffer/memory_handle.h"
#include "tbuf/device/device.h"
#include "tbuf/device/stream.h"
#include "tbuf/types/copy_options.h"
#include "tbuf/types/tensor_desc.h"

namespace tbuf {

namespace detail {
struct BufferState;
}

/// A tensor's description, and the memory that holds it on some device.
///
/// A call with no stream waits for the work that the library queued on its bytes, and returns when
/// complete. A call with one only queues, and works on the device's side, as a job does. Only code
/// that uses `data()` syncs by hand. Threads may share a buffer as they would an array: any number
/// may read the same bytes, or one may write them.
class TBUF_API TensorBuffer {
 public:
  /// A device's location is DEVICE_0 plus its ordinal, past DEVICE_7 too.
  enum class location_t : std::int32_t {
    HOST_VIRT = 0,
    HOST_PHY = 1,
    DEVICE_0 = 2,
    DEVICE_1,
    DEVICE_2,
    DEVICE_3,
    DEVICE_4,
    DEVICE_5,
    DEVICE_6,
    DEVICE_7,
  };

  /// It is called once, as soon as the buffer, its views and the work queued on them are all gone:
  /// by the last buffer's destructor, or on the callback thread of the last work's stream. It may
  /// queue work, and must not throw. If the wrapping is refused it is not called. Without one the
  /// buffer borrows, and its destructor waits for queued work.
  using Release = std::function<void()>;

  /// As a count: all that is left.
  static constexpr std::size_t npos = SIZE_MAX;

  // ---- Making buffers ----

  /// Allocates, aligned to 256 bytes and with any contents.
  static std::unique_ptr<TensorBuffer> create(const TensorDesc& desc, const Device& device,
                                              MemoryKind kind = MemoryKind::shared);

  /// Allocates device memory in the stream's order: it is for work queued there from now on, and
  /// is freed behind all that the stream then holds, the vendor's own launches included.
  static std::unique_ptr<TensorBuffer> create(const TensorDesc& desc, const Stream& stream);

  static std::unique_ptr<TensorBuffer> wrap_host(const TensorDesc& desc, void* data,
                                                 Release release = {});
  /// The result is read-only.
  static std::unique_ptr<TensorBuffer> wrap_host(const TensorDesc& desc, const void* data,
                                                 Release release = {});

  /// Wraps one device address that something else allocated; on `cpu`, a pointer. Copies reach the
  /// device's side of it. With no device it is that of the runner that supplied `desc`, else
  /// TBUF_DEVICE, and never "auto".
  static std::unique_ptr<TensorBuffer> wrap_device(const TensorDesc& desc, std::uint64_t address,
                                                   const std::optional<Device>& device = {},
                                                   Release release = {});

  /// The same with an address for each batch item. The result's first dimension is `count`.
  static std::unique_ptr<TensorBuffer> create_unowned_device_tensor_buffer(
      const TensorDesc* desc, const std::uint64_t addresses[], std::size_t count,
      const std::optional<Device>& device = {});

  /// Joins buffers of one device and kind along the first dimension, sharing their memory. Their
  /// descriptions may differ only in name and batch; the result takes the first one's name.
  static std::unique_ptr<TensorBuffer> from_items(std::span<TensorBuffer* const> items);

  /// Uses another API's memory with no copy. A descriptor is duplicated, and stays the caller's.
  static std::unique_ptr<TensorBuffer> import_memory(const TensorDesc& desc,
                                                     const MemoryHandle& handle,
                                                     const Device& device, Release release = {});

  /// A descriptor is new, and the caller closes it. A native handle is good while the memory is.
  MemoryHandle export_memory(MemoryHandle::Type type);

  // ---- Views: other tensors in the same memory, which they keep alive ----
  // A view never copies, so what cannot be a view is refused. It is read-only if the buffer is.

  /// Takes every `step`th index of one axis from `begin` up to `end`, as NumPy's `begin:end:step`
  /// does: a negative axis or index counts from the end, and the range is cut to the axis, so the
  /// result may be empty. `step` is positive. A 4-bit slice may not begin inside a byte.
  std::unique_ptr<TensorBuffer> slice(int axis, std::int64_t begin, std::int64_t end,
                                      std::int64_t step = 1);

  /// Gives the elements another shape, in the same row-major order. One size may be -1, and is
  /// inferred. A new shape has no layout. Scales go with their elements, so their axis cannot be
  /// split. Batch items that lie apart must stay the batch items.
  std::unique_ptr<TensorBuffer> reshape(const std::vector<std::int64_t>& shape);

  /// Makes axis `axes[i]` axis `i`, with its letter and its scales. An empty list reverses the
  /// axes. Where batch items lie apart, the first axis must stay first.
  std::unique_ptr<TensorBuffer> transpose(const std::vector<int>& axes = {});

  /// Any description over the same memory. The offset counts stored bytes, gaps included, whereas
  /// the offsets of syncs and copies count dense ones. Where batch items lie apart, the view must
  /// fit in one, or take the same items whole.
  std::unique_ptr<TensorBuffer> view(const TensorDesc& desc, std::size_t byte_offset = 0);

  /// A view of one batch item, whose first dimension is 1.
  std::unique_ptr<TensorBuffer> item(std::size_t index);

  TensorBuffer(const TensorBuffer&) = delete;
  TensorBuffer& operator=(const TensorBuffer&) = delete;
  virtual ~TensorBuffer() = 0;

  // ---- What it is ----

  /// The buffer's own copy.
  const TensorDesc* get_tensor() const;
  Device get_device() const;
  location_t get_location() const;
  /// The space that `data_phy()` is in.
  AddressSpace get_address_space() const;
  /// False if `data()` is an uncached mapping, where only aligned plain accesses are safe.
  bool is_cached() const;
  bool is_read_only() const;
  /// How far a sync of this memory may widen a range: the host and the device must not write one
  /// granule at the same time. SIZE_MAX means the whole allocation.
  std::size_t sync_granularity() const;
  /// False if the batch items lie apart.
  bool is_contiguous() const;

  virtual std::string to_string() const;
  static std::string to_string(location_t location);

  // ---- Addresses: an element's, and the bytes that are contiguous from it ----

  /// On the host. (0, 0) for device memory.
  std::pair<std::uint64_t, std::size_t> data(const Index& index = {});
  /// As the device sees it. (0, 0) for host memory; throws if the backend cannot know it.
  std::pair<std::uint64_t, std::size_t> data_phy(const Index& index = {});
  /// What `wrap_device` takes on this buffer's device: `data_phy()`, or `data()` on `cpu`.
  std::pair<std::uint64_t, std::size_t> device_address(const Index& index = {});

  // ---- Syncs, for code that uses data() ----
  // A range that fits in one batch item applies to every item. Any other is a range of the whole.
  // Offsets and sizes count dense bytes, as if the tensor had no gaps, whereas `view` counts stored
  // ones. To sync a part with no arithmetic, write `buffer.slice(...)->sync_for_write()`.

  /// Call before reading what the device wrote.
  void sync_for_read();
  void sync_for_read(std::uint64_t offset, std::size_t size);
  /// Call after writing what the device will read.
  void sync_for_write();
  void sync_for_write(std::uint64_t offset, std::size_t size);

  // ---- Scoped access to `count` elements from `first` ----
  // `T` is the dtype's type, or std::byte for the bytes of any. A format's padding counts.

  template <class T>
  Access<const T> read(std::size_t first = 0, std::size_t count = npos) {
    return Access<const T>(open(detail::Intent::read, element_type<T>(), first, count));
  }

  /// Discards the contents, so it must be filled whole.
  template <class T>
  Access<T> write(std::size_t first = 0, std::size_t count = npos) {
    return Access<T>(open(detail::Intent::write, element_type<T>(), first, count));
  }

  template <class T>
  Access<T> modify(std::size_t first = 0, std::size_t count = npos) {
    return Access<T>(open(detail::Intent::modify, element_type<T>(), first, count));
  }

  // ---- Copies ----

  /// `offset` counts from that item's start. A copy may run on into later items, but not past the
  /// tensor's end. With a stream, `host` must stay valid until the copy has run.
  void copy_from_host(std::size_t batch_index, const void* host, std::size_t size,
                      std::size_t offset, const std::optional<Stream>& stream = {});
  void copy_to_host(std::size_t batch_index, void* host, std::size_t size, std::size_t offset,
                    const std::optional<Stream>& stream = {});

  /// Sets every element to a number, which is converted and quantised as a copy from a tensor of
  /// type `T` would be. `T` is any built-in number type or a `FloatBits`; a `long double` is first
  /// rounded to `double`. The call takes its own copy of the value, also with a stream.
  template <class T>
  void fill(T value, const std::optional<Stream>& stream = {}) {
    if constexpr (std::is_same_v<T, long double>) {
      fill(static_cast<double>(value), stream);
    } else {
      fill_with(dtype_of<T>(), &value, stream);
    }
  }

  /// Sets every byte of every element.
  void fill_bytes(std::uint8_t value, const std::optional<Stream>& stream = {});

  /// Copies between any two buffers. In one pass it converts the dtype, permutes between layouts,
  /// dequantises, normalises and quantises. A source with fewer batch items fills the first ones.
  /// The two may overlap.
  static void copy_tensor_buffer(TensorBuffer* from, TensorBuffer* to,
                                 const CopyOptions& options = {},
                                 const std::optional<Stream>& stream = {});

 protected:
  // ---- Subclassing, for memory that no backend knows ----
  // Ranges are checked first, lie within one batch item, and count from its start. The virtuals
  // may be called from the library's threads, so an instance must outlive its views and jobs.

  TensorBuffer(const TensorDesc& desc, location_t location,
               AddressSpace space = AddressSpace::physical);

  struct ItemAddress {
    void* host = nullptr;      ///< For HOST_VIRT and HOST_PHY.
    std::uint64_t device = 0;  ///< For HOST_PHY and DEVICE_*.
  };

  /// Where a batch item begins. It is asked once, at the buffer's first use.
  virtual ItemAddress locate_item(std::size_t item) = 0;

  // HOST_PHY needs the first two and DEVICE_* the last two. The defaults throw `unsupported`.
  virtual void invalidate_item(std::size_t item, std::size_t offset, std::size_t size);
  virtual void flush_item(std::size_t item, std::size_t offset, std::size_t size);
  virtual void read_item(std::size_t item, std::size_t offset, std::span<std::byte> to);
  virtual void write_item(std::size_t item, std::size_t offset, std::span<const std::byte> from);

 private:
  friend struct detail::BufferState;

  explicit TensorBuffer(detail::BufferState& state) : state_(state) {}

  template <class T>
  static constexpr std::optional<DType> element_type() {
    if constexpr (std::is_same_v<std::remove_cv_t<T>, std::byte>) {
      return std::nullopt;
    } else {
      return dtype_of<T>();
    }
  }

  detail::Scope open(detail::Intent intent, std::optional<DType> dtype, std::size_t first,
                     std::size_t count);
  void fill_with(DType dtype, const void* value, const std::optional<Stream>& stream);

  detail::BufferState& state_;
};

}  // namespace tbuf
