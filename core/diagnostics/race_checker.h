// The checks that a sanitizing device asks of the core, which alone sees all streams. They observe
// the stream engine while such a device is open.
#pragma once

namespace tbuf::detail::race_checker {

/// Call these as a device with TBUF_DEVICE_CHECKS_ORDER opens and closes.
void add_device();
void remove_device();

}  // namespace tbuf::detail::race_checker
