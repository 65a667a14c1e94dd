#pragma once

#include <memory>

#include "core/memory/internals.h"
#include "core/memory/pool.h"
#include "core/plugin/backend_device.h"

namespace tbuf::detail {

/// What a Device is: an open device of a backend, and the pool that its memory comes from.
class DeviceState : public BackendDevice {
 public:
  using BackendDevice::BackendDevice;

  Pool& pool() { return pool_; }

 private:
  Pool pool_{*this, info().pool_size};
};

/// The device `cpu`. It is never closed, so copies of this pointer count no references.
const DeviceRef& host_device();
/// Its connection. Unlike `host_device`, this may be called as the library loads.
const std::shared_ptr<Connection>& host_connection();

}  // namespace tbuf::detail
