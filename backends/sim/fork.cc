#include "backends/sim/fork.h"

#include <pthread.h>

#include <mutex>
#include <optional>
#include <set>

#include "backends/sim/address_space.h"
#include "backends/sim/allocation.h"
#include "backends/sim/pages.h"
#include "backends/sim/traps.h"

namespace tbuf::sim {
namespace {

struct Members {
  std::mutex mutex;
  std::set<Allocation*> allocations;
  std::optional<SignalsHeld> signals;  ///< During a fork.
};

// It is never destroyed, since static buffers may outlive it.
Members& members() {
  static Members& all = *new Members;
  return all;
}

// The order is that of a fault, which takes the lock of the traps and then an allocation's.
void before_fork() {
  lock_address_space();
  members().mutex.lock();
  members().signals.emplace();
  lock_traps();
  for (Allocation* allocation : members().allocations) allocation->before_fork();
  copy_pages_for_child();
}

template <bool in_child>
void after_fork() {
  finish_copying_pages(in_child);
  for (Allocation* allocation : members().allocations) allocation->after_fork(in_child);
  unlock_traps(in_child);
  members().signals.reset();
  members().mutex.unlock();
  unlock_address_space();
}

// The handlers that were registered first take their locks last. That must be sim's, because a
// thread may call sim while it holds a lock that another handler takes.
[[gnu::constructor(101)]] void register_fork_handlers() {
  pthread_atfork(before_fork, after_fork<false>, after_fork<true>);
}

}  // namespace

ForkMembership::ForkMembership(Allocation& allocation) : allocation_(allocation) {
  const std::lock_guard hold(members().mutex);
  members().allocations.insert(&allocation_);
}

ForkMembership::~ForkMembership() {
  const std::lock_guard hold(members().mutex);
  members().allocations.erase(&allocation_);
}

}  // namespace tbuf::sim
