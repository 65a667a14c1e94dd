#include "core/stream/completion.h"

#include <fcntl.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <system_error>

#include "core/base/text.h"
#include "core/base/turn.h"
#include "core/stream/observer.h"

namespace tbuf::detail {
namespace {

/// Tells the observer, and returns the first work in which that finds a fault.
WorkRef note_host_knows(const Work& work) {
  return work.observer != nullptr ? work.observer->host_knows(work) : nullptr;
}

void count_as_done(CallbackCounter& counter) {
  Scheduler::Lock lock = Scheduler::instance().lock();
  ++counter.done;
  counter.changed.notify_all();
  while (!counter.reminders.empty() && counter.reminders.begin()->first <= counter.done) {
    auto reminder = counter.reminders.extract(counter.reminders.begin());
    lock.unlock();
    std::exchange(reminder.mapped(), nullptr)();
    lock.lock();
  }
}

/// Returns a ticket that a wait for the finished work has yet to see settled, or null.
const CallbackTicket* pending_ticket(const Work& work) {
  if (work.own_callbacks.is_pending()) return &work.own_callbacks;
  const auto found = std::ranges::find_if(work.releases, &CallbackTicket::is_pending);
  return found != work.releases.end() ? &*found : nullptr;
}

/// Gives the signals once a wait for the finished work would return, so that whoever they wake
/// finds its event complete.
void signal_when_settled(const WorkRef& work, std::vector<std::function<void()>> signals) {
  Scheduler::Lock lock = Scheduler::instance().lock();
  if (const CallbackTicket* ticket = pending_ticket(*work)) {
    ticket->counter->reminders.emplace(ticket->number, [work, signals = std::move(signals)] {
      signal_when_settled(work, signals);
    });
    return;
  }
  work->was_seen_complete = true;
  lock.unlock();
  for (const auto& signal : signals) signal();
}

/// What the notifier does for one piece of finished work.
struct Notifications {
  void operator()() {
    for (const auto& release : std::exchange(releases, {})) release();
    const std::exception_ptr outcome = callbacks.empty() ? nullptr : take_outcome(work);
    for (const auto& callback : std::exchange(callbacks, {})) call(callback, outcome);
    if (!signals.empty()) note_host_knows(*work);
    count_as_done(*work->backlog->callbacks);
    if (!signals.empty()) signal_when_settled(work, std::move(signals));
  }

  void call(const std::function<void(std::exception_ptr)>& callback,
            const std::exception_ptr& outcome) const {
    try {
      callback(outcome);
    } catch (...) {
      Scheduler& scheduler = Scheduler::instance();
      const auto orphans =
          scheduler.with_failures(scheduler.lock(), [&](FailureLog& log, std::uint64_t) {
            return log.add_callbacks_error(*work, std::current_exception());
          });
      defer_to_memory(orphans);
    }
  }

  WorkRef work;
  std::vector<std::function<void()>> releases;
  std::vector<std::function<void(std::exception_ptr)>> callbacks;
  std::vector<std::function<void()>> signals;
};

/// Lets `add` give the work a callback or a signal, and sees to it that this is run.
template <class Add>
void subscribe(const WorkRef& work, Add add) {
  start_thread(*work->backlog, work->backlog->notifier);
  Scheduler& scheduler = Scheduler::instance();
  scheduler.watch(work);
  Scheduler::Lock lock = scheduler.lock();
  add();
  if (work->state == Work::State::finished) post_notifications(lock, work, {});
}

}  // namespace

bool wait_on_host(const WorkRef& work, Deadline deadline) {
  Scheduler& scheduler = Scheduler::instance();
  Scheduler::Lock lock = scheduler.lock();
  if (!scheduler.wait(lock, work, deadline)) return false;
  const bool callbacks_may_need_us = TaskThread::is_current() || Turn::is_held_by_this_thread();
  if (callbacks_may_need_us) return true;
  while (const CallbackTicket* ticket = pending_ticket(*work)) {
    const std::shared_ptr<CallbackCounter> counter = ticket->counter;
    if (!counter->changed.wait(lock, deadline)) return work->was_seen_complete;
  }
  work->was_seen_complete = true;
  return true;
}

bool has_settled(const Work& work) noexcept {
  if (!work.is_finished()) return false;
  const Scheduler::Lock lock = Scheduler::instance().lock();
  return pending_ticket(work) == nullptr;
}

void wait_on_host_quietly(const WorkRef& work) noexcept {
  tbuf_error ignored;
  if (plugin::guard(&ignored, [&] { return wait_on_host(work); }) == TBUF_OK)
    note_host_knows(*work);
}

std::exception_ptr take_outcome(const WorkRef& work) noexcept {
  const WorkRef faulty = note_host_knows(*work);
  Scheduler& scheduler = Scheduler::instance();
  return scheduler.with_failures(scheduler.lock(), [&](FailureLog& log, std::uint64_t next) {
    if (!work->is_marker) {
      log.take_own(*work, next);
      return work->error;
    }
    std::exception_ptr error = log.take_up_to(*work, next);
    if (!error && faulty) error = log.take_own(*faulty, next);
    return error ? error : work->error;
  });
}

std::exception_ptr take_unreported_error(const Work& work) noexcept {
  Scheduler& scheduler = Scheduler::instance();
  return scheduler.with_failures(scheduler.lock(), [&](FailureLog& log, std::uint64_t next) {
    return log.take_own(work, next);
  });
}

std::exception_ptr take_callbacks_error(const Work& work) noexcept {
  Scheduler& scheduler = Scheduler::instance();
  return scheduler.with_failures(scheduler.lock(), [&](FailureLog& log, std::uint64_t next) {
    return log.take_callbacks_error(work, next);
  });
}

std::exception_ptr error_of(const Work& work) noexcept {
  const Scheduler::Lock lock = Scheduler::instance().lock();
  return work.error;
}

void fail_late(Work& work, const std::exception_ptr& error,
               std::vector<FailureLog::Result> results) {
  Scheduler& scheduler = Scheduler::instance();
  scheduler.with_failures(scheduler.lock(), [&](FailureLog& log, std::uint64_t) {
    if (work.error) return false;
    log.add(work, work.error = error, std::move(results));
    return true;
  });
}

void call_when_finished(const WorkRef& work, std::function<void(std::exception_ptr)> callback) {
  subscribe(work, [&] { work->callbacks.push_back(std::move(callback)); });
}

int open_descriptor(const WorkRef& work) {
  // The signal has a descriptor of its own, so the caller may close theirs at any time.
  const auto close_it = [](const int* number) {
    const NoCancellation no_cancellation;
    if (*number >= 0) close(*number);
    delete number;
  };
  const std::shared_ptr<int> ours(new int(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)), close_it);
  const std::unique_ptr<int, decltype(close_it)> theirs(
      new int(*ours >= 0 ? fcntl(*ours, F_DUPFD_CLOEXEC, 0) : -1));
  if (*theirs < 0) {
    fail(ErrorCode::io, "cannot make a descriptor for ", work->label, ": ",
         std::generic_category().message(errno));
  }
  subscribe(work, [&] { work->signals.emplace_back([ours] { eventfd_write(*ours, 1); }); });
  return std::exchange(*theirs, -1);
}

void prepare_to_notify(Backlog& backlog, std::vector<std::function<void()>>& releases) noexcept {
  try {
    start_thread(backlog, backlog.notifier);
  } catch (const Error&) {
    for (const auto& release : std::exchange(releases, {})) release();
  }
}

void post_notifications(Scheduler::Lock& lock, const WorkRef& work,
                        std::vector<std::function<void()>> releases) noexcept {
  Backlog& backlog = *work->backlog;
  const bool has_any = !releases.empty() || !work->callbacks.empty() || !work->signals.empty();
  CallbackCounter& counter = *backlog.callbacks;
  counter.posted += has_any ? 1 : 0;
  if (counter.done < counter.posted) {
    work->own_callbacks = {backlog.callbacks, counter.posted, fork_generation()};
  }
  if (!releases.empty()) add_ticket(backlog.releases, work->own_callbacks);
  if (!has_any) return;
  TaskThread::Task task =
      Notifications{work, std::move(releases), std::exchange(work->callbacks, {}),
                    std::exchange(work->signals, {})};
  if (backlog.notifier.post(std::move(task))) return;
  // The stream is gone, and its thread with it.
  lock.unlock();
  std::exchange(task, nullptr)();  // NOLINT(bugprone-use-after-move): a refused task stays whole.
  lock.lock();
}

}  // namespace tbuf::detail
