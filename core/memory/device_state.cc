#include "core/memory/device_state.h"

#include "core/diagnostics/trace.h"
#include "core/plugin/backend_registry.h"

namespace tbuf::detail {
namespace {

const DeviceRef& opened_host_device() {
  static const DeviceRef& device =
      *new DeviceRef(DeviceRef(), new DeviceState(find_backend("cpu"), {"cpu", "", {}}));
  return device;
}
[[maybe_unused]] const DeviceRef& host_device_at_load = opened_host_device();

std::atomic<bool> has_looked_for_trace{false};

}  // namespace

const DeviceRef& host_device() {
  // A program that only wraps host memory never opens a device, and is traced too.
  if (!has_looked_for_trace.load(std::memory_order_relaxed)) [[unlikely]] {
    trace::start();
    has_looked_for_trace = true;
  }
  return opened_host_device();
}

}  // namespace tbuf::detail
