#include "core/base/fork.h"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <boost/intrusive/list.hpp>
#include <functional>

namespace tbuf::detail {
namespace {

std::atomic<unsigned> generation{0};

struct AllMutexes {
  std::mutex guard;
  boost::intrusive::list<ForkSafeMutex> list;
};

AllMutexes& all_mutexes();

/// The mutexes have no order, so this lets go of all whenever one of them is taken.
void lock_all() {
  auto& [guard, list] = all_mutexes();
  for (;; sched_yield()) {
    guard.lock();
    const auto taken = std::ranges::find_if_not(list, &std::mutex::try_lock);
    if (taken == list.end()) return;
    std::for_each(list.begin(), taken, std::mem_fn(&std::mutex::unlock));
    guard.unlock();
  }
}

void unlock_all() {
  auto& [guard, list] = all_mutexes();
  for (std::mutex& mutex : list) mutex.unlock();
  guard.unlock();
}

// The list is never destroyed, so that static buffers may outlive main.
AllMutexes& all_mutexes() {
  static AllMutexes& all = *[] {
    pthread_atfork(lock_all, unlock_all, [] {
      ++generation;
      unlock_all();
    });
    return new AllMutexes;
  }();
  return all;
}
[[maybe_unused]] const AllMutexes& mutexes_at_load = all_mutexes();

}  // namespace

unsigned fork_generation() { return generation.load(std::memory_order_relaxed); }

ForkSafeMutex::ForkSafeMutex() {
  const std::scoped_lock lock(all_mutexes().guard);
  all_mutexes().list.push_back(*this);
}

ForkSafeMutex::~ForkSafeMutex() {
  auto& [guard, list] = all_mutexes();
  const std::scoped_lock lock(guard);
  list.erase(list.iterator_to(*this));
}

}  // namespace tbuf::detail
