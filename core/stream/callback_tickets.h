// Callbacks run apart from work, so a wait on the host holds tickets for those that it must see
// run. The scheduler's lock guards all of this.
#pragma once

#include <algorithm>
#include <functional>
#include <map>
#include <memory>
#include <vector>

#include "core/base/condition.h"
#include "core/base/fork.h"

namespace tbuf::detail {

/// How far one stream's notifier has come.
struct CallbackCounter {
  std::uint64_t posted = 0;
  std::uint64_t done = 0;
  Condition changed{};
  /// Each of these is called, without the lock, once `done` has reached its key.
  std::multimap<std::uint64_t, std::function<void()>> reminders{};
};

/// Stands for the callbacks that a notifier had been given up to some moment.
struct CallbackTicket {
  /// A forked child has none of its parent's notifiers, so it waits for none.
  bool is_pending() const {
    return counter && counter->done < number && generation == fork_generation();
  }

  std::shared_ptr<CallbackCounter> counter{};
  std::uint64_t number = 0;
  unsigned generation = 0;
};

/// Adds a ticket that is pending, and keeps only the latest of each notifier.
inline void add_ticket(std::vector<CallbackTicket>& tickets, const CallbackTicket& ticket) {
  if (!ticket.is_pending()) return;
  const auto known = std::ranges::find(tickets, ticket.counter, &CallbackTicket::counter);
  if (known == tickets.end()) {
    tickets.push_back(ticket);
  } else if (known->number < ticket.number) {
    *known = ticket;
  }
}

}  // namespace tbuf::detail
