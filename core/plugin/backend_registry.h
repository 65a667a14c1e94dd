// The backends by name: those that are built in, registered by the program, or found as plugins.
#pragma once

#include <string>
#include <vector>

#include "tbuf/device/device.h"

namespace tbuf::detail {

/// Loads the backend's plugin if it has to. The table lives for ever. Throws `unavailable`.
const tbuf_backend& find_backend(const std::string& name);

/// Returns the URIs that "auto" may pick, the best first. Loads all backend plugins.
std::vector<std::string> automatic_choices();

/// This is defined where libtbuf.so is put together, so that the core knows no backend.
std::vector<const tbuf_backend*> built_in_backends();

}  // namespace tbuf::detail
