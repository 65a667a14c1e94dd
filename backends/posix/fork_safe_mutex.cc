#include "backends/posix/fork_safe_mutex.h"

#include <poll.h>
#include <pthread.h>

#include <atomic>

namespace tbuf::posix {
namespace {

// A thread passes the gate before it takes its first mutex, and a fork keeps the gate shut.
std::mutex gate;
std::atomic<unsigned> threads_inside = 0;
thread_local unsigned mutexes_held = 0;

void shut_gate() {
  gate.lock();
  while (threads_inside > (mutexes_held > 0 ? 1 : 0)) poll(nullptr, 0, 1);
}

void open_gate() { gate.unlock(); }

[[gnu::constructor]] void register_fork_handlers() {
  pthread_atfork(shut_gate, open_gate, open_gate);
}

}  // namespace

void ForkSafeMutex::lock() {
  if (mutexes_held++ == 0) {
    const std::lock_guard passing(gate);
    ++threads_inside;
  }
  mutex_.lock();
}

void ForkSafeMutex::unlock() {
  mutex_.unlock();
  if (--mutexes_held == 0) --threads_inside;
}

}  // namespace tbuf::posix
