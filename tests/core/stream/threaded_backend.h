// A backend whose streams are threads that run by themselves, as a driver's do. Its memory has two
// sides, and it has only the slots of version 1, plus holds as `threaded_with_holds`.
#pragma once

#include <atomic>
#include <cstdint>

namespace tbuf::threaded {

/// Registers both backends. They take the option `memory`, a limit in bytes.
void register_backends();

/// What the test can change and see, for all of these devices together.
struct Controls {
  void resume() {
    is_paused = false;
    is_paused.notify_all();
  }

  std::atomic<bool> is_paused = false;  ///< While this is set, no stream begins a command.
  /// The next fill that is queued does nothing, and only its own event fails, as in OpenCL.
  std::atomic<bool> fails_next_fill = false;
  std::atomic<std::uint64_t> commands_done = 0;
  std::atomic<std::uint64_t> event_queries = 0;
  std::atomic<std::int64_t> live_events = 0;
  std::atomic<std::uint64_t> holds = 0;
};
inline Controls controls;

}  // namespace tbuf::threaded
