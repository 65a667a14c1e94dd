#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/memory/internals.h"

namespace tbuf::detail {

DeviceRef open_device(std::string_view uri);

/// `cpu`, which is never closed, so copying this counts no references.
const DeviceRef& host_device();

/// TBUF_DEVICE, unless it is unset or blank.
std::optional<std::string> device_from_environment();

/// Defined where libtbuf.so is put together, so that the core knows no backend.
std::vector<const tbuf_backend*> built_in_backends();

}  // namespace tbuf::detail
