#pragma once

#include <pthread.h>

namespace tbuf::detail {

/// Holds `pthread_cancel` back while it lives. A cancelled thread unwinds from its next system
/// call, which must not happen inside a plugin, a destructor, or a wait for threads that use this
/// one's stack. The thread ends at its first cancellation point afterwards.
class [[nodiscard]] NoCancellation {
 public:
  NoCancellation() { pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &before_); }
  NoCancellation(const NoCancellation&) = delete;
  NoCancellation& operator=(const NoCancellation&) = delete;
  ~NoCancellation() { pthread_setcancelstate(before_, nullptr); }

 private:
  int before_ = PTHREAD_CANCEL_ENABLE;
};

}  // namespace tbuf::detail
