// Backends whose calls fail on cue, and that audit how the core uses them.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "tbuf/abi/backend.h"

namespace tbuf::faults {

/// The message of every injected failure.
inline constexpr const char* injected = "injected failure";

/// Registers `planted`, and three backends that fail. Between them they have every slot of the
/// table:
/// - `failing_bare` has the required calls and `resolve`, so the core's threads run its queues;
/// - `failing_streams` has streams, whose work runs only when something waits for it;
/// - `failing_sim` is `sim`.
void register_failing_backends();

struct Cue {
  std::size_t position;  ///< Among the calls that can fail, from 0.
  tbuf_status status;
  bool persists = false;  ///< Every later call fails too.
};

void arm(const Cue& cue);

/// Counts a call that can fail, and returns the status that the cue gives it.
tbuf_status next_status(const char* slot, tbuf_error* error);

/// Returns the name of the first slot that failed since `arm`, or "".
std::string disarm();

/// Returns and forgets each broken rule so far, and each device, memory, stream or event that is
/// still open.
std::vector<std::string> audit();

}  // namespace tbuf::faults
