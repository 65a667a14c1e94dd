#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "tbuf/abi/backend.h"
#include "tbuf/abi/error.h"

namespace tbuf {

/// Any device may be asked for any kind, and gives the nearest that it has.
enum class MemoryKind : std::int32_t {
  host = TBUF_MEMORY_HOST,      ///< Only the host addresses it. Pinned, where that helps.
  shared = TBUF_MEMORY_SHARED,  ///< Both address it, and syncs make them agree.
  device = TBUF_MEMORY_DEVICE,  ///< Only the device addresses it.
};

/// What a device address means.
enum class AddressSpace : std::int32_t {
  none = TBUF_SPACE_NONE,  ///< There are no addresses, only handles, as in OpenCL.
  host = TBUF_SPACE_HOST,  ///< A plain pointer.
  physical = TBUF_SPACE_PHYSICAL,
  cuda = TBUF_SPACE_CUDA,
  xrt = TBUF_SPACE_XRT,
  other = TBUF_SPACE_PRIVATE,  ///< The backend's own, as on `sim`.
  vulkan = TBUF_SPACE_VULKAN,  ///< Buffer device addresses.
};

/// What a device has done since it was opened. A pool that the backend keeps unasked, with no
/// `pool` in the URI, is its cache, and counts in neither `bytes_allocated` nor `bytes_pooled`.
struct DeviceStatistics {
  std::uint64_t allocations = 0;      ///< Those that reached the backend.
  std::uint64_t bytes_allocated = 0;  ///< Now, what the pool holds included.
  std::uint64_t peak_bytes_allocated = 0;
  std::uint64_t transfers = 0;  ///< Reads, writes, direct copies and syncs of the backend.
  std::uint64_t bytes_to_device = 0;
  std::uint64_t bytes_to_host = 0;
  std::uint64_t bytes_staged = 0;  ///< Put in a temporary, since they were of no use in place.
  std::uint64_t pool_hits = 0;     ///< Allocations that the pool served.
  std::uint64_t bytes_pooled = 0;  ///< Free, and held for reuse.
};

namespace detail {
class DeviceState;
struct Internals;
}  // namespace detail

/// An open device. Copies share it, and it closes when its last handle, buffer and stream are
/// gone. Thread-safe.
class TBUF_API Device {
 public:
  /// Opens "backend[:selector][?key=value&...]", or "auto": the first usable accelerator, else
  /// `cpu`. Every backend takes `pool=SIZE`, which keeps up to that much freed memory for reuse.
  /// Opening a URI that is already open gives the same device. With another `pool` it gives a
  /// device that has its own pool and statistics, and shares all else.
  static Device open(std::string_view uri);

  /// The default device: TBUF_DEVICE, else "auto".
  static Device open();

  /// Wraps the vendor's device, which must outlive all that uses the result. `uri` gives the
  /// backend and its options. While the result is open, its `uri()` opens it too.
  static Device adopt(std::string_view uri, std::uintptr_t native_handle);

  // Declared so that moving copies, and no handle is ever hollow.
  Device(const Device&) = default;
  Device& operator=(const Device&) = default;

  /// The canonical spelling.
  const std::string& uri() const;
  const std::string& backend() const;
  /// The backend's table, whose optional slots tell what it can do. It lives for ever.
  const tbuf_backend& backend_table() const;
  const std::string& description() const;
  std::uint32_t ordinal() const;
  AddressSpace address_space() const;
  /// The vendor's handle for the device, such as an xrt::device*, or 0. Good while it is open.
  std::uintptr_t native_handle() const;

  /// The `TensorBuffer::sync_granularity` of the shared memory that this device allocates.
  std::size_t sync_granularity() const;

  DeviceStatistics statistics() const;

  /// Returns pooled memory to the backend, until at most `keep` bytes are left.
  void trim_pool(std::size_t keep = 0) const;

  friend bool operator==(const Device&, const Device&) = default;

 private:
  friend struct detail::Internals;
  explicit Device(std::shared_ptr<detail::DeviceState> state) : state_(std::move(state)) {}

  std::shared_ptr<detail::DeviceState> state_;
};

struct DeviceInfo {
  std::string uri;
  std::string backend;
  std::string description;
  bool available = false;
  std::string reason;  ///< Why it is not available.
};

/// Every device, and every backend that has none or cannot load. Loads all backend plugins.
TBUF_API std::vector<DeviceInfo> devices();

/// Adds a backend from inside the program, in place of any plugin of that name that has not
/// loaded yet. The table is copied; what it points to must live for ever.
TBUF_API void register_backend(const tbuf_backend& table);

}  // namespace tbuf
