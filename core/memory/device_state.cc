#include "core/memory/device_state.h"

#include "core/diagnostics/trace.h"
#include "core/plugin/backend_registry.h"

namespace tbuf::detail {
namespace {

const DeviceRef& opened_host_device() {
  static const DeviceRef& device = []() -> const DeviceRef& {
    const auto cpu = std::make_shared<Connection>(find_backend("cpu"), DeviceUri{"cpu", "", {}});
    return *new DeviceRef(DeviceRef(), new DeviceState(cpu, cpu->uri));
  }();
  return device;
}
[[maybe_unused]] const DeviceRef& host_device_at_load = opened_host_device();

std::atomic<bool> has_looked_for_trace{false};

}  // namespace

const std::shared_ptr<Connection>& host_connection() { return opened_host_device()->connection(); }

const DeviceRef& host_device() {
  // A program that only wraps host memory never opens a device, and is traced too.
  if (!has_looked_for_trace.load(std::memory_order_relaxed)) [[unlikely]] {
    trace::start();
    has_looked_for_trace = true;
  }
  return opened_host_device();
}

}  // namespace tbuf::detail
