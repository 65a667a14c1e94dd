#include "core/base/helper_threads.h"

#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <charconv>
#include <condition_variable>
#include <csignal>
#include <cstdlib>
#include <mutex>

#include "core/base/cancellation.h"
#include "core/base/text.h"

namespace tbuf::convert {
namespace {

constexpr int most_threads = 256;
// A few threads fill the memory bus, and the rest of the program wants the other cores.
constexpr int most_default_threads = 4;

class Workers {
 public:
  void run(int helpers, void (*work)(void*) noexcept, void* context) {
    std::unique_lock lock(mutex_);
    if (taken_) {
      lock.unlock();
      return work(context);
    }
    while (started_ < helpers && start_thread()) ++started_;
    taken_ = true;
    work_ = work;
    context_ = context;
    wanted_ = helpers;
    lock.unlock();
    offered_.notify_all();
    work(context);
    lock.lock();
    wanted_ = 0;
    finished_.wait(lock, [this] { return busy_ == 0; });
    taken_ = false;
  }

 private:
  bool start_thread() {
    // The program's signals are for its own threads. Faults stay with the thread that has them.
    sigset_t blocked;
    sigset_t before;
    sigfillset(&blocked);
    for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL}) sigdelset(&blocked, fault);
    pthread_sigmask(SIG_SETMASK, &blocked, &before);
    pthread_t thread;
    const auto body = [](void* self) -> void* { static_cast<Workers*>(self)->serve(); };
    const bool started = pthread_create(&thread, nullptr, body, this) == 0;
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
    if (started) pthread_detach(thread);
    return started;
  }

  [[noreturn]] void serve() {
    pthread_setname_np(pthread_self(), "tbuf-copy");
    std::unique_lock lock(mutex_);
    for (;;) {
      offered_.wait(lock, [this] { return wanted_ > 0; });
      --wanted_;
      ++busy_;
      lock.unlock();
      work_(context_);
      lock.lock();
      if (--busy_ == 0) finished_.notify_one();
    }
  }

  std::mutex mutex_;
  std::condition_variable offered_;
  std::condition_variable finished_;
  void (*work_)(void*) noexcept = nullptr;
  void* context_ = nullptr;
  int started_ = 0;
  int wanted_ = 0;
  int busy_ = 0;
  bool taken_ = false;
};

// Never destroyed, so that a copy may run during exit. A forked child has none of the threads, and
// its locks may be held for ever, so it builds afresh in the same place.
alignas(Workers) std::byte workers_storage[sizeof(Workers)];

Workers& workers() {
  static Workers* const instance = [] {
    pthread_atfork(nullptr, nullptr, [] { new (workers_storage) Workers; });
    return new (workers_storage) Workers;
  }();
  return *instance;
}

int read_threads() {
  const char* setting = std::getenv("TBUF_THREADS");
  const std::string text = trim(setting != nullptr ? setting : "");
  if (text.empty()) {
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) return most_default_threads;
    return std::clamp(CPU_COUNT(&allowed), 1, most_default_threads);
  }
  int count = 0;
  const char* end = text.data() + text.size();
  if (std::from_chars(text.data(), end, count).ptr != end || count < 1 || count > most_threads) {
    fail(ErrorCode::invalid_argument, "TBUF_THREADS is ", quote(text),
         "; it must be a number from 1 to ", most_threads, ", or not set");
  }
  return count;
}

}  // namespace

int configured_threads() {
  static const int count = read_threads();
  return count;
}

void run_together(int threads, void (*work)(void*) noexcept, void* context) {
  const detail::NoCancellation no_cancellation;  // The helpers work on the caller's stack.
  workers().run(threads - 1, work, context);
}

}  // namespace tbuf::convert
