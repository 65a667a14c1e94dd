#pragma once

#include <atomic>
#include <memory>
#include <string>
#include <utility>

#include "core/base/cancellation.h"
#include "core/base/counter.h"
#include "core/plugin/device_uri.h"
#include "tbuf/abi/backend.h"

namespace tbuf::detail {

/// Throws a plugin's failure as an Error, with `context` before its message.
[[noreturn]] void throw_status(tbuf_status status, tbuf_error& error, const std::string& context);

/// What a backend's `open` gave, until its `close`. Devices whose URIs differ only in the core's
/// own options share one.
struct Connection {
  Connection(const tbuf_backend& table, const DeviceUri& given);
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;

  const tbuf_backend& backend;
  tbuf_device_info info;
  std::shared_ptr<void> handle;  ///< Its deleter closes the device, even if the handle is null.
  DeviceUri uri;                 ///< It is canonical, and has none of the core's options.
  std::string description;
  std::atomic<bool> is_lost{false};
};

/// One open device of a backend. Every call to the backend goes through here. Thread-safe.
class BackendDevice {
 public:
  /// `uri` is canonical, and has the core's options too.
  BackendDevice(std::shared_ptr<Connection> connection, const DeviceUri& uri);
  BackendDevice(const BackendDevice&) = delete;
  BackendDevice& operator=(const BackendDevice&) = delete;

  const tbuf_backend& backend() const { return backend_; }
  const std::shared_ptr<Connection>& connection() const { return connection_; }
  void* handle() const { return connection_->handle.get(); }
  const tbuf_device_info& info() const { return info_; }
  const std::string& uri() const { return uri_; }
  const std::string& backend_name() const { return backend_name_; }
  const std::string& description() const { return connection_->description; }

  bool is_lost() const { return connection_->is_lost.load(std::memory_order_relaxed); }
  bool has_streams() const { return backend_.open_stream != nullptr; }
  bool checks_order() const { return (info_.flags & TBUF_DEVICE_CHECKS_ORDER) != 0; }
  bool uses_host_pointers() const { return info_.address_space == TBUF_SPACE_HOST; }
  /// Whether the URI gave the pool's size. If not, the pool is the backend's cache.
  bool has_requested_pool() const { return has_requested_pool_; }
  bool has_addresses() const { return info_.address_space != TBUF_SPACE_NONE; }
  tbuf_address_space space_of_allocations() const {
    return (info_.flags & TBUF_DEVICE_ALLOCATES_NO_ADDRESS) != 0 ? TBUF_SPACE_NONE
                                                                 : info_.address_space;
  }
  bool shares_addresses_with(const BackendDevice& other) const {
    return info_.domain == other.info_.domain;
  }

  /// A record for the backend to fill, as `allocate` and `import_memory` take it.
  tbuf_memory blank_record(std::uint64_t size) const {
    return {.struct_size = sizeof(tbuf_memory),
            .device = handle(),
            .size = size,
            .sync_granularity = info_.sync_granularity};
  }

  /// Adds what follows from a record that the backend has filled.
  void complete_record(tbuf_memory& record) const;

  /// Calls a slot that the backend has. `tensor` is named in the error, and may be null.
  template <auto slot, class... Args>
  void call(const char* tensor, Args... args) {
    tbuf_error error;
    const tbuf_status status = invoke<slot>(error, args...);
    if (status != TBUF_OK) raise(status, error, tensor);
  }

  /// Calls an optional slot, and returns false if the backend lacks it or declines.
  template <auto slot, class... Args>
  bool try_call(const char* tensor, Args... args) {
    if (backend_.*slot == nullptr) return false;
    tbuf_error error;
    const tbuf_status status = invoke<slot>(error, args...);
    if (status != TBUF_OK && status != TBUF_UNSUPPORTED) raise(status, error, tensor);
    return status == TBUF_OK;
  }

  /// Calls a slot that gives something back and cannot fail. A lost device is called too.
  template <auto slot, class... Args>
  void release(Args... args) const noexcept {
    const NoCancellation no_cancellation;
    (backend_.*slot)(handle(), args...);
  }

  void count_staged(std::uint64_t bytes);
  /// This counts all devices, so its growth during a copy is what that copy staged.
  static std::uint64_t bytes_staged_by_this_thread();

  struct Counters {
    Counter allocations, bytes_allocated, peak_bytes_allocated;
    Counter transfers, bytes_to_device, bytes_to_host, bytes_staged;
  } counters;

 private:
  template <auto slot, class... Args>
  tbuf_status invoke(tbuf_error& error, Args... args) {
    error.message[0] = '\0';
    if (is_lost()) return TBUF_DEVICE_LOST;
    const NoCancellation no_cancellation;
    return (backend_.*slot)(handle(), args..., &error);
  }

  [[noreturn]] void raise(tbuf_status status, tbuf_error& error, const char* tensor);

  const std::shared_ptr<Connection> connection_;
  const tbuf_backend& backend_;
  tbuf_device_info info_;
  const std::string uri_;
  const std::string backend_name_;
  const bool has_requested_pool_;
};

}  // namespace tbuf::detail
