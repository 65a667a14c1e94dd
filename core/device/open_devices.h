// The devices that are open, so that two spellings of one URI share a device.
#pragma once

#include <optional>
#include <string>

#include "core/memory/device_state.h"

namespace tbuf::detail {

/// Opens a device, or returns the one that is open. A backend opens one device at a time, and not
/// while another of its devices is closing. Other backends are not held up.
DeviceRef open_device(std::string_view uri);

/// Wraps a device of the vendor's, or returns the open device that wraps it.
DeviceRef adopt_device(std::string_view uri, std::uint64_t native_handle);

/// Returns TBUF_DEVICE, unless it is unset or blank.
std::optional<std::string> device_from_environment();

}  // namespace tbuf::detail
