#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <mutex>

namespace tbuf::detail {

using Deadline = std::chrono::steady_clock::time_point;
inline constexpr Deadline no_deadline = Deadline::max();
inline constexpr Deadline without_waiting = Deadline::min();

/// The time that lies `timeout` ahead, or `no_deadline` if the clock does not reach so far.
Deadline deadline_after(std::chrono::nanoseconds timeout);

/// A condition variable that is no cancellation point, and that works in a forked child, where the
/// standard one may wait for threads that are gone. Call each member with the same mutex held.
class Condition {
 public:
  /// Lets go of the lock until it is notified or the deadline has passed. It may return early, so
  /// call it in a loop. It returns false, without waiting, if the deadline had already passed.
  bool wait(std::unique_lock<std::mutex>& lock, Deadline deadline = no_deadline);

  void notify_all();

 private:
  std::atomic<std::uint32_t> notifications_{0};
  bool has_waiters_ = false;
};

}  // namespace tbuf::detail
