#pragma once

#include <memory>

#include "core/memory/native_stream.h"

namespace tbuf::detail {

/// How the steps of one piece of work are carried out. By default each step is complete when it
/// returns, and leaves both sides of shared memory current.
struct ExecutionContext {
  /// Queued work and jobs touch only the device's side of shared memory, where they can.
  bool device_side = false;
  /// If this is set, steps on its device are only queued, and any other step waits for it first.
  std::shared_ptr<NativeStream> stream{};

  bool queues_on(const DeviceState& device) const {
    return stream && stream->device().shares_addresses_with(device);
  }

  /// Returns what a call to `device` takes as its stream.
  void* stream_for(const DeviceState& device) const {
    if (queues_on(device)) return stream->handle();
    drain();
    return nullptr;
  }

  /// Waits for the earlier steps. Call it before the host touches bytes that they may use.
  void drain() const {
    if (stream) stream->synchronize();
  }

  /// Drains, and returns a context whose steps are complete when they return. Steps on a host
  /// temporary need one.
  ExecutionContext drained() const {
    drain();
    return {device_side};
  }
};

}  // namespace tbuf::detail
