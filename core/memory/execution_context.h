#pragma once

#include <memory>

#include "core/memory/device_state.h"

namespace tbuf::detail {

/// One of a backend's own streams.
class NativeStream {
 public:
  /// Makes one, or wraps the vendor's `*adopted`.
  NativeStream(DeviceRef device, const std::uint64_t* adopted) : device_(std::move(device)) {
    device_->call<&tbuf_backend::open_stream>(nullptr, adopted, &handle_, &vendor_handle_);
  }
  NativeStream(const NativeStream&) = delete;
  NativeStream& operator=(const NativeStream&) = delete;
  ~NativeStream() { device_->backend().close_stream(device_->handle(), handle_); }

  DeviceState& device() const { return *device_; }
  void* handle() const { return handle_; }
  std::uint64_t vendor_handle() const { return vendor_handle_; }

  void synchronize() const { device_->call<&tbuf_backend::synchronize_stream>(nullptr, handle_); }

 private:
  DeviceRef device_;
  void* handle_ = nullptr;
  std::uint64_t vendor_handle_ = 0;
};

/// How the steps of one piece of work are carried out. By default each is complete when it
/// returns, and leaves both sides of shared memory current.
struct ExecutionContext {
  /// Queued work and jobs touch only the device's side of shared memory, where they can.
  bool device_side = false;
  /// If set, steps on its device are only queued. Any other step waits for it first.
  std::shared_ptr<NativeStream> stream{};

  bool queues_on(const DeviceState& device) const {
    return stream && stream->device().shares_addresses_with(device);
  }

  /// What a call to `device` takes as its stream.
  void* stream_for(const DeviceState& device) const {
    if (queues_on(device)) return stream->handle();
    drain();
    return nullptr;
  }

  /// Call before the host touches bytes that earlier steps may use.
  void drain() const {
    if (stream) stream->synchronize();
  }

  /// For steps that must be complete when they return, such as those on a host temporary.
  ExecutionContext drained() const {
    drain();
    return {device_side};
  }
};

}  // namespace tbuf::detail
