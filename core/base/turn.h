#pragma once

#include <mutex>

namespace tbuf::detail {

/// Keeps apart the calls that by their nature take turns: those that hand work to one stream, and
/// the jobs of one runner. Unlike a lock, a turn guards no other state and may last long. Its
/// holder neither runs a callback nor waits for one, so a callback may always ask for a turn.
class Turn {
 public:
  static bool is_held_by_this_thread() { return held_count > 0; }

  void lock() {
    mutex_.lock();
    ++held_count;
  }

  void unlock() {
    --held_count;
    mutex_.unlock();
  }

 private:
  static inline thread_local int held_count = 0;

  std::recursive_mutex mutex_;  // An op may queue work on the stream that is calling it.
};

}  // namespace tbuf::detail
