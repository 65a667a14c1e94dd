// The devices that are open, so that two spellings of one URI share a device.
#pragma once

#include <optional>
#include <string>

#include "core/memory/device_state.h"

namespace tbuf::detail {

/// Opens a device, or returns the one that is open. A backend opens one device at a time, and not
/// while another of its devices is closing. Other backends are not held up.
DeviceRef open_device(std::string_view uri);

/// Returns TBUF_DEVICE, unless it is unset or blank.
std::optional<std::string> device_from_environment();

}  // namespace tbuf::detail
