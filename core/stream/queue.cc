#include "core/stream/queue.h"

#include <algorithm>

#include "core/base/text.h"
#include "core/stream/completion.h"
#include "core/stream/observer.h"

namespace tbuf::detail {
namespace {

std::uint64_t next_stream_id() {
  static std::atomic<std::uint64_t> count{0};
  return ++count;
}

/// Adds the dependencies on other streams' work that `after_conflicts` stands for.
void add_conflicts(const Scheduler::Lock& lock, Submission& submission, std::uint64_t own_stream) {
  std::vector<WorkRef>& known = submission.dependencies;
  for (const Footprint& footprint : submission.after_conflicts) {
    for (WorkRef& work : Scheduler::instance().conflicts(lock, footprint)) {
      const bool is_news = known.empty() || known.back() != work;
      if (work->stream() != own_stream && is_news) known.push_back(std::move(work));
    }
  }
}

/// Runs work on the thread of a stream that is no vendor's. It is held back until `due`, or until
/// something waits for it.
void run_in_turn(const WorkRef& work, Deadline due) noexcept {
  Scheduler& scheduler = Scheduler::instance();
  Backlog& backlog = *work->backlog;
  Scheduler::Lock lock = scheduler.lock();
  while (due != without_waiting && backlog.wanted < work->sequence) {
    if (!backlog.changed.wait(lock, due)) break;
  }
  std::exception_ptr error;
  try {
    for (const WorkRef& earlier : work->dependencies) scheduler.wait(lock, earlier);
    error = scheduler.inherited_error(lock, *work);
    if (!error && work->body) {
      lock.unlock();
      const ExecutionContext context{.device_side = true};
      work->observer != nullptr ? work->observer->run(*work, context) : work->body(context);
    }
  } catch (...) {
    error = current_error_of(*work);
  }
  if (!lock) lock.lock();
  work->error = std::move(error);
  scheduler.retire(lock, work);
}

/// Retires work that a vendor's stream did not take, and throws its error.
[[noreturn]] void withdraw(const WorkRef& work) {
  wait_on_host_quietly(work);
  take_unreported_error(*work);
  std::rethrow_exception(error_of(*work));
}

}  // namespace

Queue::Queue(DeviceRef device, std::string name, std::unique_ptr<VendorStream> vendor)
    : device_(std::move(device)),
      name_(std::move(name)),
      vendor_(std::move(vendor)),
      backlog_(new Backlog{next_stream_id(), vendor_ != nullptr, device_->checks_order()}) {}

Queue::~Queue() {
  if (is_orphaned(*backlog_)) return;
  if (latest_) wait_on_host_quietly(latest_);
  for (TaskThread* thread : {&backlog_->worker, &backlog_->watcher, &backlog_->notifier}) {
    thread->stop();
  }
  Scheduler& scheduler = Scheduler::instance();
  const auto orphans =
      scheduler.with_failures(scheduler.lock(), [this](FailureLog& log, std::uint64_t next) {
        backlog_->is_closed = true;
        return log.take_orphans(backlog_->id, next);
      });
  defer_to_memory(orphans);
  device_->pool().forget_stream(backlog_.get());
}

std::uint64_t Queue::share_vendor_handle() {
  if (!vendor_) return 0;
  vendor_->share();
  Scheduler::Lock lock = Scheduler::instance().lock();
  while (held_back_ > 0 && !backlog_->worker.runs_this_thread() && !is_orphaned(*backlog_)) {
    backlog_->changed.wait(lock);
  }
  return vendor_->native()->vendor_handle();
}

void Queue::make_room() {
  // An op may be what the backlog is waiting for, and a callback must not hold up the next.
  if (TaskThread::is_current()) return;
  Scheduler& scheduler = Scheduler::instance();
  Scheduler::Lock lock = scheduler.lock();
  while (backlog_->unfinished.size() >= Scheduler::backlog_limit) {
    scheduler.wait(lock, WorkRef(backlog_->unfinished.front()));
  }
}

WorkRef Queue::submit(Submission submission) {
  require_threads(*backlog_);
  make_room();
  if (!submission.after_conflicts.empty() || !submission.dependencies.empty()) {
    Scheduler::Lock lock = Scheduler::instance().lock();
    add_conflicts(lock, submission, backlog_->id);
    if (vendor_) vendor_->wait_for_host_work(lock, submission);
  }
  return enqueue(std::move(submission), false);
}

// Markers never wait for room, so a loop that polls new ones must not pile them up.
WorkRef Queue::mark() {
  require_threads(*backlog_);
  if (const auto lock = Scheduler::instance().lock(); latest_ && latest_->is_marker) {
    if (latest_->state == Work::State::queued && (!vendor_ || held_back_ > 0)) return latest_;
  }
  return enqueue({"an event"}, true);
}

WorkRef Queue::make_finished_work() const {
  auto work = std::make_shared<Work>(Submission{"finished work"}, backlog_, 0);
  work->state = Work::State::finished;
  return work;
}

WorkRef Queue::enqueue(Submission submission, bool is_marker) {
  if (!name_.empty()) submission.label += concat(" on ", name_);
  Scheduler& scheduler = Scheduler::instance();
  std::unique_lock turn(turn_);
  auto work = std::make_shared<Work>(std::move(submission), backlog_, ++sequence_);
  work->is_marker = is_marker;

  WorkRef before;  // This outlives the lock, since its end may call the backend.
  Scheduler::Lock lock = scheduler.lock();
  work->involves_a_vendor = involves_a_vendor(*work);
  const bool needs_worker = vendor_ ? held_back_ > 0 || !vendor_->can_issue_at_once(lock, *work)
                                    : !is_marker || !backlog_->unfinished.empty();
  lock.unlock();
  if (needs_worker) start_thread(*backlog_, backlog_->worker);
  work->observer = Observer::current;
  if (work->observer != nullptr) work->observer->queued(*work);
  const void* const key = order().key();
  for (const Use& use : work->uses) use.memory->add_queued_use(key);

  lock.lock();
  scheduler.admit(lock, work);
  before = std::exchange(latest_, work);
  if (needs_worker) {
    hand_to_worker(lock, work);
  } else if (!vendor_) {
    scheduler.retire(lock, work);
  } else {
    vendor_->issue(lock, *work);
    turn.unlock();
    if (work->error) {
      lock.unlock();
      withdraw(work);
    }
    // Nothing watches a stream that has no one to tell, so each call retires what has ended.
    if (before) scheduler.wait(lock, before, without_waiting);
    if (before && is_marker) scheduler.drop_if_forgotten(lock, before);
  }
  return work;
}

bool Queue::involves_a_vendor(const Work& work) const {
  const auto is_involved = [](const WorkRef& other) {
    return other && other->involves_a_vendor && !other->is_finished();
  };
  const auto is_vendors = [](const Use& use) { return use.memory->device()->has_streams(); };
  return work.involves_a_vendor || device_->has_streams() || is_involved(latest_) ||
         std::ranges::any_of(work.dependencies, is_involved) ||
         std::ranges::any_of(work.uses, is_vendors);
}

void Queue::hand_to_worker(Scheduler::Lock& lock, const WorkRef& work) {
  if (vendor_) ++held_back_;
  lock.unlock();
  if (vendor_) {
    backlog_->worker.post([this, work] {
      Scheduler::Lock held = Scheduler::instance().lock();
      vendor_->issue(held, *work);
      --held_back_;
    });
    return;
  }
  const std::chrono::microseconds delay(work->body ? device_->info().queue_delay_us : 0);
  const Deadline due = delay.count() > 0 ? deadline_after(delay) : without_waiting;
  backlog_->worker.post([work, due] { run_in_turn(work, due); });
}

}  // namespace tbuf::detail
