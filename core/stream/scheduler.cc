#include "core/stream/scheduler.h"

#include <algorithm>

#include "core/base/text.h"
#include "core/stream/completion.h"
#include "core/stream/observer.h"

namespace tbuf::detail {
namespace {

using State = Work::State;
using std::chrono::steady_clock;

/// A wait with this deadline never ends, but polls a vendor's events and does not block in them.
constexpr Deadline polling_for_ever = no_deadline - Deadline::duration(1);

/// Vendors' events have no timed wait. Polling adds an eighth to the time waited, at most 1 ms.
Deadline next_poll(Deadline first_poll) {
  using namespace std::chrono_literals;
  const Deadline now = steady_clock::now();
  return now + std::clamp<Deadline::duration>((now - first_poll) / 8, 20us, 1ms);
}

/// Sleeps until the backlog changes in a way that matters to a wait for `sequence`.
bool sleep_on(Scheduler::Lock& lock, Backlog& backlog, std::uint64_t sequence, Deadline deadline) {
  // On a vendor's stream a waiter retires the work itself, so it follows each step.
  backlog.wake_at = backlog.is_vendors ? 0 : std::min(backlog.wake_at, sequence);
  return backlog.changed.wait(lock, deadline);
}

[[maybe_unused]] const Scheduler& scheduler_at_load = Scheduler::instance();

}  // namespace

// It is never destroyed, so that static buffers may outlive main.
Scheduler& Scheduler::instance() {
  static Scheduler& scheduler = *new Scheduler;
  return scheduler;
}

Scheduler::Scheduler() {
  Pool::release_finished_work = []() noexcept { instance().poll_vendors(); };
}

void Scheduler::admit(const Lock& /*lock*/, const WorkRef& work) {
  work->serial = next_serial_++;
  work->backlog->unfinished.push_back(work);
  work->backlog->work_generation.store(fork_generation() + 1, std::memory_order_relaxed);
  busy_.insert(work->backlog.get());
  for (const Use& use : work->uses) tracker_.add(use.footprint, work->stream(), work.get());
  idle.store(false, std::memory_order_release);
}

std::vector<WorkRef> Scheduler::conflicts(const Lock& /*lock*/, const Footprint& footprint) const {
  std::vector<WorkRef> found;
  tracker_.for_each_conflict(footprint, [&](Work& work) {
    // A fork may have come just after the work freed its memory, whose address is now in new use.
    if (work.state == State::retiring && is_orphaned(*work.backlog)) return;
    found.push_back(work.shared_from_this());
  });
  if (found.size() < 2) return found;
  std::ranges::sort(found, std::greater(),
                    [](const WorkRef& work) { return std::pair(work->stream(), work->sequence); });
  found.erase(std::ranges::unique(found, {}, &Work::stream).begin(), found.end());
  return found;
}

std::exception_ptr Scheduler::inherited_error(const Lock& /*lock*/, const Work& work) const {
  for (const WorkRef& earlier : work.dependencies) {
    if (earlier->end_is_unconfirmed && work.serial < earlier->serial_at_finish)
      return earlier->error;
  }
  return failures_.error_that_feeds(work);
}

void Scheduler::retire(Lock& lock, const WorkRef& work) noexcept {
  Backlog& backlog = *work->backlog;
  work->state = State::retiring;
  // A vendor's stream was given the work before it could be known that its input had failed.
  if (!work->error && backlog.is_vendors) work->error = failures_.error_that_feeds(*work);
  std::vector<FailureLog::Orphan> orphans;
  failures_.note_end(*work, orphans);
  std::vector<Use> uses = std::exchange(work->uses, {});
  std::shared_ptr<VendorEvent> event = std::move(work->event);
  auto dependencies = std::exchange(work->dependencies, {});
  std::erase_if(backlog.releases, std::not_fn(&CallbackTicket::is_pending));
  for (const WorkRef& earlier : dependencies) {
    for (const CallbackTicket& ticket : earlier->releases) add_ticket(backlog.releases, ticket);
  }
  auto hooks = std::exchange(work->on_end, {});
  lock.unlock();

  std::vector<std::function<void()>> releases;
  {
    GatheredReleases gathered;
    for (const auto& hook : hooks) hook();
    if (work->observer != nullptr) work->observer->ended(*work);
    defer_to_memory(orphans);
    for (Use& use : uses) std::exchange(use.memory, nullptr)->remove_queued_use();
    work->body = nullptr;
    work->after_conflicts = {};
    event.reset();
    dependencies.clear();
    releases = std::move(gathered.callbacks);
  }
  if (!releases.empty()) prepare_to_notify(backlog, releases);

  lock.lock();
  work->state = State::finished;
  work->serial_at_finish = next_serial_;
  backlog.unfinished.pop_front();
  backlog.finished = work->sequence;
  if (backlog.unfinished.empty()) {
    busy_.erase(&backlog);
    backlog.work_generation.store(0, std::memory_order_relaxed);
  }
  post_notifications(lock, work, std::move(releases));
  work->releases = backlog.releases;
  untrack(lock, work, std::move(uses));
  tidy();
  if (work->sequence >= backlog.wake_at) {
    backlog.wake_at = UINT64_MAX;
    backlog.changed.notify_all();
  }
}

/// Finished work stays in the tracker until the release callbacks up to it have run, so whoever
/// waits for its bytes finds its memory released.
void Scheduler::untrack(const Lock& /*lock*/, const WorkRef& work, std::vector<Use> uses) {
  const auto pending = std::ranges::find_if(work->releases, &CallbackTicket::is_pending);
  if (pending == work->releases.end() || uses.empty() || work->end_is_unconfirmed) {
    for (const Use& use : uses) tracker_.remove(use.footprint, work->stream(), work.get());
    return;
  }
  pending->counter->reminders.emplace(pending->number, [this, work, uses = std::move(uses)] {
    const Lock held = lock();
    untrack(held, work, uses);
    tidy();
  });
}

void Scheduler::tidy() {
  failures_.forget_reported([this](std::uint64_t after, std::uint64_t before) {
    return std::ranges::any_of(busy_, [&](const Backlog* each) {
      return each->unfinished.back()->serial > after && each->unfinished.front()->serial < before;
    });
  });
  any_failure.store(!failures_.empty(), std::memory_order_release);
  idle.store(busy_.empty() && tracker_.empty() && failures_.empty(), std::memory_order_release);
}

bool Scheduler::wait(Lock& lock, const WorkRef& work, Deadline deadline) {
  // Work retires after its dependencies, so this may have to wait for other streams' work first.
  boost::container::small_vector<WorkRef, 2> wanted{work};
  Deadline first_poll{};
  while (!wanted.empty()) {
    if (wanted.back()->is_finished()) {
      wanted.pop_back();
      continue;
    }
    Backlog& backlog = *wanted.back()->backlog;
    const std::uint64_t sequence = wanted.back()->sequence;
    require_threads(backlog);
    if (sequence > backlog.wanted) {
      backlog.wanted = sequence;
      backlog.changed.notify_all();
    }

    // A blocking wait sleeps once, in the event of the wanted work. The earlier ones are then
    // ready.
    const WorkRef oldest = backlog.unfinished.front();
    if (deadline == no_deadline && wanted.back()->state == State::issued) {
      ask_event(lock, *wanted.back(), true);
    } else if (oldest->state == State::issued) {
      if (ask_event(lock, *oldest, deadline == no_deadline)) continue;
      if (deadline == without_waiting || steady_clock::now() >= deadline) return false;
      if (first_poll == Deadline{}) first_poll = steady_clock::now();
      sleep_on(lock, backlog, sequence, std::min(deadline, next_poll(first_poll)));
    } else if (oldest->state == State::ended && oldest->askers == 0) {
      const auto earlier = std::ranges::find_if_not(oldest->dependencies, &Work::is_finished);
      earlier != oldest->dependencies.end() ? wanted.push_back(*earlier) : retire(lock, oldest);
      first_poll = {};
    } else if (oldest->state != State::queued && backlog.is_vendors) {
      sleep_on(lock, backlog, oldest->sequence, no_deadline);  // That takes only a moment.
    } else if (!sleep_on(lock, backlog, sequence, deadline)) {
      return false;
    }
  }
  return true;
}

/// Asks the work's event for its outcome, and returns whether the work has ended.
bool Scheduler::ask_event(Lock& lock, Work& work, bool blocks) {
  const VendorEvent* const event = work.event.get();
  ++work.askers;
  lock.unlock();
  const auto wait_for_it = [&] {
    event->device().call<&tbuf_backend::wait_event>(nullptr, nullptr, event->handle());
  };
  std::int32_t is_complete = 1;
  std::exception_ptr error;
  try {
    blocks
        ? wait_for_it()
        : event->device().call<&tbuf_backend::query_event>(nullptr, event->handle(), &is_complete);
  } catch (const std::exception&) {
    error = current_error_of(work);
    // The work's memory is released next, so it must end if the device can still end it.
    tbuf_error ignored;
    plugin::guard(&ignored, wait_for_it);
  }
  lock.lock();
  if (is_complete != 0 || error) work.state = State::ended;
  if (error && !work.error) {
    work.error = error;
    work.end_is_unconfirmed = true;
  }
  if (--work.askers == 0 && work.state == State::ended) work.backlog->changed.notify_all();
  return work.state != State::issued;
}

void Scheduler::drop_if_forgotten(const Lock& /*lock*/, const WorkRef& marker) {
  if (!marker->is_marker || marker->state != State::issued || marker.use_count() > 2 ||
      !marker->callbacks.empty() || !marker->signals.empty()) {
    return;
  }
  std::deque<WorkRef>& unfinished = marker->backlog->unfinished;
  unfinished.erase(std::find(unfinished.rbegin(), unfinished.rend(), marker).base() - 1);
}

void Scheduler::watch(const WorkRef& work) {
  Backlog& backlog = *work->backlog;
  if (!backlog.is_vendors || work->is_finished() || is_orphaned(backlog)) return;
  start_thread(backlog, backlog.watcher);
  const Lock held = lock();
  backlog.watched = std::max(backlog.watched, work->sequence);
  if (std::exchange(backlog.is_watching, true)) return;
  backlog.watcher.post([this, watched = work->backlog] { poll_while_watched(watched); });
}

void Scheduler::poll_while_watched(const std::shared_ptr<Backlog>& backlog) noexcept {
  Lock held = lock();
  while (backlog->finished < backlog->watched && !backlog->unfinished.empty()) {
    wait(held, WorkRef(backlog->unfinished.front()), polling_for_ever);
  }
  backlog->is_watching = false;
}

void Scheduler::poll_vendors() noexcept {
  Lock held = lock();
  std::vector<WorkRef> latest;
  for (const Backlog* each : busy_) {
    if (each->is_vendors && !is_orphaned(*each)) latest.push_back(each->unfinished.back());
  }
  tbuf_error ignored;
  for (const WorkRef& work : latest) {
    plugin::guard(&ignored, [&] { return wait(held, work, without_waiting); });
  }
}

void start_thread(Backlog& backlog, TaskThread& thread) {
  require_threads(backlog);
  backlog.threads_generation.store(fork_generation() + 1, std::memory_order_relaxed);
  thread.start();
}

bool is_orphaned(const Backlog& backlog) {
  const auto is_earlier = [](unsigned noted) {
    return noted != 0 && noted != fork_generation() + 1;
  };
  return is_earlier(backlog.threads_generation.load(std::memory_order_relaxed)) ||
         is_earlier(backlog.work_generation.load(std::memory_order_relaxed));
}

void require_threads(const Backlog& backlog) {
  if (!is_orphaned(backlog)) return;
  fail(ErrorCode::unavailable,
       "a stream or runner that queued work before fork() stays with the parent; create a new one");
}

std::exception_ptr current_error_of(const Work& work) noexcept {
  try {
    throw;
  } catch (const Error& error) {
    if (std::string_view(error.what()).find(work.label) != std::string_view::npos) {
      return std::current_exception();
    }
    return std::make_exception_ptr(Error(error.code(), concat(work.label, ": ", error.what())));
  } catch (...) {
    return std::current_exception();
  }
}

void defer_to_memory(const std::vector<FailureLog::Orphan>& orphans) noexcept {
  for (const auto& [memory, error] : orphans) {
    if (const MemoryRef alive = memory.lock()) alive->defer(error);
  }
}

}  // namespace tbuf::detail
