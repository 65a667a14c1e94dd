#include "backends/vulkan/lifetime.h"

#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <mutex>
#include <set>
#include <vector>

#include "backends/posix/fork_safe_mutex.h"

namespace tbuf::vulkan {
namespace {

std::atomic<unsigned> current_era{0};

struct Lifetimes {
  Lifetimes() {
    pthread_atfork(nullptr, nullptr, [] { ++current_era; });
  }

  posix::ForkSafeMutex mutex;
  std::set<DriverLifetime*> all;
  std::vector<std::shared_ptr<void>> abandoned;
};

Lifetimes& lifetimes() {
  static auto& never_destroyed = *new Lifetimes;
  return never_destroyed;
}

}  // namespace

DriverLifetime::DriverLifetime(std::function<void()> finish)
    : finish_(std::move(finish)), era_(current_era) {
  // Drivers and layers make static objects at their first use, so some are destroyed before any
  // handler that is added now. Only the main thread's own objects are sure to go earlier.
  if (gettid() == getpid()) {
    thread_local const std::shared_ptr<void> at_exit(nullptr, [](void*) { end_all(); });
  }
  std::atexit(end_all);
  const std::lock_guard lock(lifetimes().mutex);
  lifetimes().all.insert(this);
}

DriverLifetime::~DriverLifetime() {
  const std::lock_guard lock(lifetimes().mutex);
  lifetimes().all.erase(this);
}

bool DriverLifetime::is_over() const { return era_ != current_era; }

void DriverLifetime::end_all() {
  const std::lock_guard lock(lifetimes().mutex);
  for (const DriverLifetime* lifetime : lifetimes().all) {
    if (!lifetime->is_over()) lifetime->finish_();
  }
  ++current_era;
}

void abandon(std::shared_ptr<void> object) {
  const std::lock_guard lock(lifetimes().mutex);
  lifetimes().abandoned.push_back(std::move(object));
}

}  // namespace tbuf::vulkan
