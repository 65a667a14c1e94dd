#include "core/memory/device_state.h"

#include "core/diagnostics/trace.h"
#include "core/plugin/backend_registry.h"

namespace tbuf::detail {

const DeviceRef& host_device() {
  static const DeviceRef& device = *[] {
    trace::start();
    return new DeviceRef(DeviceRef(), new DeviceState(find_backend("cpu"), {"cpu", "", {}}));
  }();
  return device;
}

}  // namespace tbuf::detail
