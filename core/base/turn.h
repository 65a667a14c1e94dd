#pragma once

#include <mutex>

namespace tbuf::detail {

/// Keeps apart the calls that by their nature take turns: those that hand work to one stream, and
/// the jobs of one runner. Unlike a lock, a turn may last long. Its holder neither runs a callback
/// nor waits for one, so a callback may always ask for a turn.
class Turn {
 public:
  static bool is_held_by_this_thread();

  void lock();
  void unlock();

 private:
  std::recursive_mutex mutex_;  // An op may queue work on the stream that is calling it.
};

}  // namespace tbuf::detail
