#pragma once

#include "tbuf/device/device.h"
#include "tbuf/device/stream.h"

namespace tbuf::detail {

using DeviceRef = std::shared_ptr<DeviceState>;

/// Gives the library what lies behind the public handles, and makes handles from that.
struct Internals {
  static const DeviceRef& of(const Device& device) { return device.state_; }
  static Queue& of(const Stream& stream) { return *stream.queue_; }
  static const std::shared_ptr<Work>& of(const Event& event) { return event.work_; }
  static Device handle(DeviceRef state) { return Device(std::move(state)); }
  static Event handle(std::shared_ptr<Work> work) { return Event(std::move(work)); }
};

}  // namespace tbuf::detail
