#pragma once

#include <mutex>

namespace tbuf::posix {

/// A mutex for state that a forked child goes on using. fork() waits until no other thread holds
/// one of these, so the child finds each unlocked, and what it guards whole.
class ForkSafeMutex {
 public:
  void lock();
  void unlock();

 private:
  std::mutex mutex_;
};

}  // namespace tbuf::posix
