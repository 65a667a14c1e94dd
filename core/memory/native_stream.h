#pragma once

#include <memory>

#include "core/memory/device_state.h"
#include "tbuf/abi/failure.h"

namespace tbuf::detail {

/// One of a backend's own streams.
class NativeStream {
 public:
  /// Makes a stream, or wraps the vendor's `*adopted`.
  NativeStream(DeviceRef device, const std::uint64_t* adopted) : device_(std::move(device)) {
    device_->call<&tbuf_backend::open_stream>(nullptr, adopted, &handle_, &vendor_handle_);
  }
  NativeStream(const NativeStream&) = delete;
  NativeStream& operator=(const NativeStream&) = delete;
  ~NativeStream() {
    device_->pool().forget_stream(this);
    device_->release<&tbuf_backend::close_stream>(handle_);
  }

  DeviceState& device() const { return *device_; }
  void* handle() const { return handle_; }
  std::uint64_t vendor_handle() const { return vendor_handle_; }

  void synchronize() const { device_->call<&tbuf_backend::synchronize_stream>(nullptr, handle_); }

  /// Call this before passing an error on. Steps may be queued already, and the error's receiver
  /// may free their memory.
  void synchronize_after_error() const noexcept {
    tbuf_error ignored;
    plugin::guard(&ignored, [this] { synchronize(); });
  }

 private:
  DeviceRef device_;
  void* handle_ = nullptr;
  std::uint64_t vendor_handle_ = 0;
};

}  // namespace tbuf::detail
