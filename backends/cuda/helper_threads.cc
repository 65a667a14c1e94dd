#include "backends/cuda/helper_threads.h"

#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <condition_variable>
#include <csignal>
#include <cstddef>
#include <exception>
#include <list>
#include <mutex>
#include <thread>

namespace tbuf::cuda {
namespace {

/// It lies on its caller's stack.
struct Job {
  const std::function<void(std::uint64_t)>& work;
  const std::uint64_t shares;
  cpu_set_t cores{};
  std::uint64_t begun = 0;
  std::uint64_t ended = 0;
  std::exception_ptr error{};
};

class Helpers {
 public:
  void run(Job& job) {
    std::unique_lock lock(mutex_);
    open_jobs_.push_back(&job);
    wanted_ += job.shares - 1;
    while (started_ < std::min(wanted_, most_) && start_thread()) ++started_;
    for (std::uint64_t share = 1; share < job.shares; ++share) offered_.notify_one();
    while (job.begun < job.shares) run_share(job, lock);
    ended_.wait(lock, [&] { return job.ended == job.shares; });
    wanted_ -= job.shares - 1;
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
    const auto body = [](void* self) -> void* { static_cast<Helpers*>(self)->serve(); };
    const bool started = pthread_create(&thread, nullptr, body, this) == 0;
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
    if (!started) return false;
    pthread_setname_np(thread, "tbuf-cuda");
    pthread_detach(thread);
    return true;
  }

  [[noreturn]] void serve() {
    std::unique_lock lock(mutex_);
    for (;;) {
      offered_.wait(lock, [this] { return !open_jobs_.empty(); });
      run_share(*open_jobs_.front(), lock, true);
    }
  }

  void run_share(Job& job, std::unique_lock<std::mutex>& lock, bool is_helper = false) {
    const std::uint64_t share = job.begun++;
    if (job.begun == job.shares) open_jobs_.remove(&job);
    lock.unlock();
    // A caller that keeps to the cores near its GPU wants the same of its helpers.
    if (is_helper) sched_setaffinity(0, sizeof job.cores, &job.cores);
    try {
      job.work(share);
      lock.lock();
    } catch (...) {
      lock.lock();
      if (!job.error) job.error = std::current_exception();
    }
    if (++job.ended == job.shares) ended_.notify_all();
  }

  const std::uint64_t most_ = std::thread::hardware_concurrency();
  std::mutex mutex_;
  std::condition_variable offered_;
  std::condition_variable ended_;
  std::list<Job*> open_jobs_;  // Those with a share that has not begun.
  std::uint64_t wanted_ = 0;   // By the jobs that have not ended.
  std::uint64_t started_ = 0;
};

// They are never destroyed, so that a transfer may run during exit. A forked child has none of the
// threads, and their lock may be held for ever, so it builds afresh in the same place.
alignas(Helpers) std::byte helpers_storage[sizeof(Helpers)];

Helpers& helpers() {
  static Helpers* const instance = [] {
    pthread_atfork(nullptr, nullptr, [] { new (helpers_storage) Helpers; });
    return new (helpers_storage) Helpers;
  }();
  return *instance;
}

}  // namespace

void share_among_threads(std::uint64_t shares, const std::function<void(std::uint64_t)>& work) {
  if (shares == 0) return;
  if (shares == 1) return work(0);
  Job job{work, shares};
  sched_getaffinity(0, sizeof job.cores, &job.cores);
  helpers().run(job);
  if (job.error) std::rethrow_exception(job.error);
}

}  // namespace tbuf::cuda
