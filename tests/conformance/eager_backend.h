#pragma once

#include <tbuf/tbuf.h>

#include <functional>

namespace tbuf::conformance {

/// Opens a device whose streams run at once on a thread, as a driver's do, so that work out of turn
/// is usually harmless. The backend "eager" has every slot for streams and regions, and "eager_v1"
/// only version 1's. Each has the devices 0 and 1.
///
/// `flaw=NAME` plants that flaw. With `handles=1` the memory has no address: its handle points to
/// its first byte. With `declines_holds=1`, `hold_stream` answers that it is unsupported.
Device open_eager(const std::string& uri);

/// Queues `work` on the stream with that native handle, as a kernel's launch does. With 0 it runs
/// now.
void run_in_turn(std::uint64_t stream, std::function<void()> work);

}  // namespace tbuf::conformance
