#pragma once

#include <poll.h>
#include <sched.h>

#include <atomic>

namespace tbuf::sim {

/// A lock that a signal handler may take. Its holder must never touch a guarded page.
class SpinLock {
 public:
  void lock() {
    for (unsigned tries = 0; held_.test_and_set(std::memory_order_acquire); ++tries) {
      tries < 1000 ? sched_yield() : poll(nullptr, 0, 1);
    }
  }
  void unlock() { held_.clear(std::memory_order_release); }

 private:
  std::atomic_flag held_;
};

}  // namespace tbuf::sim
