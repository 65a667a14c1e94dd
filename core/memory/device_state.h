#pragma once

#include <atomic>
#include <memory>
#include <string>
#include <utility>

#include "core/memory/internals.h"
#include "core/plugin/device_uri.h"

namespace tbuf::detail {

class Pool;

/// Throws a plugin's failure as an Error, with `context` before its message.
[[noreturn]] void throw_status(tbuf_status status, tbuf_error& error, const std::string& context);

class Counter {
 public:
  /// Returns the new value.
  std::uint64_t add(std::uint64_t amount) { return value_.fetch_add(amount, relaxed) + amount; }
  void subtract(std::uint64_t amount) { value_.fetch_sub(amount, relaxed); }
  std::uint64_t get() const { return value_.load(relaxed); }

  void raise_to(std::uint64_t value) {
    for (std::uint64_t seen = get(); seen < value;) {
      if (value_.compare_exchange_weak(seen, value, relaxed)) return;
    }
  }

 private:
  static constexpr auto relaxed = std::memory_order_relaxed;
  std::atomic<std::uint64_t> value_{0};
};

/// One open device: the only place from which its backend is called.
class DeviceState {
 public:
  DeviceState(const tbuf_backend& backend, DeviceUri uri);
  DeviceState(const DeviceState&) = delete;
  DeviceState& operator=(const DeviceState&) = delete;
  ~DeviceState();

  const tbuf_backend& backend() const { return backend_; }
  void* handle() const { return handle_.get(); }
  const tbuf_device_info& info() const { return info_; }
  const std::string& uri() const { return uri_; }
  const std::string& backend_name() const { return backend_name_; }
  const std::string& description() const { return description_; }
  Pool& pool() const { return *pool_; }

  bool is_lost() const { return lost_.load(std::memory_order_relaxed); }
  bool checks_order() const { return (info_.flags & TBUF_DEVICE_CHECKS_ORDER) != 0; }
  bool uses_host_pointers() const { return info_.address_space == TBUF_SPACE_HOST; }
  bool shares_addresses_with(const DeviceState& other) const {
    return info_.domain == other.info_.domain;
  }

  /// Calls a slot that the backend has. `tensor` is named in the error, and may be null.
  template <auto slot, class... Args>
  void call(const char* tensor, Args... args) {
    tbuf_error error;
    const tbuf_status status = invoke<slot>(error, args...);
    if (status != TBUF_OK) raise(status, error, tensor);
  }

  /// The same, but false if the backend lacks the slot or declines.
  template <auto slot, class... Args>
  bool try_call(const char* tensor, Args... args) {
    if (backend_.*slot == nullptr) return false;
    tbuf_error error;
    const tbuf_status status = invoke<slot>(error, args...);
    if (status != TBUF_OK && status != TBUF_UNSUPPORTED) raise(status, error, tensor);
    return status == TBUF_OK;
  }

  void count_staged(std::uint64_t bytes);
  /// On any device. The difference round a copy is what that copy staged.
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
    return (backend_.*slot)(handle(), args..., &error);
  }

  [[noreturn]] void raise(tbuf_status status, tbuf_error& error, const char* tensor);

  const tbuf_backend& backend_;
  tbuf_device_info info_;
  std::shared_ptr<void> handle_;  // Closes it, even if the backend's handle is null.
  std::string uri_;
  std::string backend_name_;
  std::string description_;
  std::atomic<bool> lost_{false};
  std::unique_ptr<Pool> pool_;
};

}  // namespace tbuf::detail
