#include "core/stream/dependency_tracker.h"

#include <algorithm>

#include "core/diagnostics/race_checker.h"

namespace tbuf::detail::timeline {
namespace {

struct State {
  std::mutex mutex;
  std::vector<WorkRef> works;  // Oldest first.
};

std::atomic<std::size_t> work_count{0};

// Never destroyed, so that static buffers may outlive main.
State& state() {
  static State& instance = *new State;
  return instance;
}

template <class Predicate>
std::vector<WorkRef> select(Predicate matches) {
  std::vector<WorkRef> found;
  const std::scoped_lock lock(state().mutex);
  for (const WorkRef& work : state().works) {
    if (matches(*work)) found.push_back(work);
  }
  return found;
}

/// `leaves` runs under the lock. Memory is released outside it, since that may run users' code.
template <class Predicate>
void remove_if(Predicate leaves) noexcept {
  std::vector<std::pair<WorkRef, std::vector<Use>>> released;
  const std::scoped_lock lock(state().mutex);
  std::erase_if(state().works, [&](WorkRef& work) {
    if (!leaves(*work)) return false;
    released.emplace_back(work, std::exchange(work->uses, {}));
    work->tracked = false;
    return true;
  });
  work_count = state().works.size();
}

bool conflicts(const Work& work, const Span& span) {
  return std::ranges::any_of(work.uses,
                             [&](const Use& use) { return hazards::conflict(use.span, span); });
}

bool is_result(const Use& use) { return use.span.writes() && !use.overwritten; }

bool feeds(const Work& work, const Span& span) {
  return span.reads() && std::ranges::any_of(work.uses, [&](const Use& use) {
           return is_result(use) && intersection(use.span, span).size > 0;
         });
}

void note_overwrite(Work& work, const Span& span) {
  if (!span.writes() || span.is_sparse()) return;
  for (Use& use : work.uses) {
    if (intersection(use.span, span).size == use.span.size) use.overwritten = true;
  }
}

/// For each later work in turn, since one may replace a result before another reads it.
void spread(Work& failed, Work& later) {
  if (std::ranges::none_of(failed.uses, is_result)) return;
  if (!failed.observed && !later.follows(failed)) return;
  if (std::ranges::any_of(later.uses, [&](const Use& use) { return feeds(failed, use.span); })) {
    later.fail(failed.error());
  }
  for (const Use& use : later.uses) note_overwrite(failed, use.span);
}

/// Under the lock.
void spread_new_failures() {
  const std::vector<WorkRef>& works = state().works;
  for (auto work = works.begin(); work != works.end(); ++work) {
    if ((*work)->has_spread || !(*work)->has_failed()) continue;
    (*work)->has_spread = true;
    for (auto later = work + 1; later != works.end(); ++later) spread(**work, **later);
  }
}

/// Returns the work, if any, that could not be waited for.
WorkRef wait_for_conflicts(const Span& span) noexcept {
  const auto pending = [&](const Work& work) { return !work.observed && conflicts(work, span); };
  const std::vector<WorkRef> works = select(pending);
  WorkRef unfinished;
  // Newest first: one wait then covers the rest of its queue.
  for (auto work = works.rbegin(); work != works.rend(); ++work) {
    if (!(*work)->tracked) continue;
    try {
      (*work)->wait_or_throw();
    } catch (...) {
      unfinished = *work;
    }
    observe(**work);
  }
  return unfinished;
}

}  // namespace

bool is_idle() { return work_count.load(std::memory_order_acquire) == 0; }

bool is_clear(const Span& span) {
  const std::scoped_lock lock(state().mutex);
  return std::ranges::none_of(state().works,
                              [&](const WorkRef& work) { return conflicts(*work, span); });
}

void admit(const WorkRef& work) {
  const std::scoped_lock lock(state().mutex);
  std::vector<WorkRef>& works = state().works;
  // The host may learn through this work that checked work is complete, so it must stay as long.
  work->checked = work->checked || std::ranges::any_of(works, [&](const WorkRef& earlier) {
                    return earlier->checked && !earlier->observed && work->follows(*earlier);
                  });
  if (!work->uses.empty()) {
    for (const WorkRef& earlier : works) {
      if ((work->checked || earlier->checked) && !earlier->observed && !work->follows(*earlier)) {
        hazards::refuse_race(*work, *earlier);
      }
    }
  }
  if (works.size() == works.capacity()) works.reserve(2 * works.size() + 1);
  if (work->checked) hazards::watch_host_memory(*work, works);
  hazards::begin_uses(*work);
  spread_new_failures();
  for (const WorkRef& earlier : works) {
    if (earlier->has_spread) spread(*earlier, *work);
  }
  works.push_back(work);
  work->tracked = true;
  work_count = works.size();
}

void spread_failures() noexcept {
  const std::scoped_lock lock(state().mutex);
  spread_new_failures();
}

void withdraw(Work& work) noexcept {
  remove_if([&](const Work& other) {
    if (&other == &work) hazards::end_uses(work);
    return &other == &work;
  });
}

void complete(Work& work) noexcept {
  if (work.checked || work.has_failed()) return;
  remove_if([&](const Work& other) { return &other == &work; });
}

void collect() noexcept {
  for (const WorkRef& work : select([](const Work& work) { return work.on_vendor_stream; })) {
    if (work->wait(without_waiting)) complete(*work);
  }
}

void observe(const Work& work) noexcept {
  if (is_idle()) return;
  remove_if([&](Work& earlier) {
    if (earlier.observed || !work.follows(earlier)) return false;
    earlier.observed = true;
    if (std::exception_ptr fault = hazards::end_uses(earlier)) {
      earlier.fail(std::move(fault));
      earlier.found_late = true;
    }
    return !earlier.has_failed();
  });
}

std::exception_ptr take_error(const std::function<bool(const Work&)>& matches) noexcept {
  std::exception_ptr first;
  if (is_idle()) return first;
  remove_if([&](const Work& work) {
    if (!work.observed || !matches(work)) return false;
    if (!first) first = work.error();
    return true;
  });
  if (first) remove_if([&](const Work& work) { return work.observed && work.error() == first; });
  return first;
}

std::exception_ptr defer_errors(const std::function<bool(const Work&)>& matches) noexcept {
  std::exception_ptr first;
  if (is_idle()) return first;
  spread_failures();
  remove_if([&](const Work& work) {
    if (!work.observed || !matches(work)) return false;
    if (!first) first = work.error();
    for (const Use& use : work.uses) {
      if (is_result(use)) use.memory->defer(work.error());
    }
    return true;
  });
  return first;
}

void await_quietly(const Span& span) noexcept {
  if (!is_idle()) wait_for_conflicts(span);
}

void await(const Span& span) {
  if (is_idle()) return;
  const WorkRef unfinished = wait_for_conflicts(span);
  spread_failures();
  const std::exception_ptr error = take_error([&](const Work& work) {
    return &work == unfinished.get() ||
           (work.found_late ? conflicts(work, span) : feeds(work, span));
  });
  if (error) std::rethrow_exception(error);
  if (unfinished) std::rethrow_exception(unfinished->error());
  const std::scoped_lock lock(state().mutex);
  for (const WorkRef& work : state().works) {
    if (work->observed) note_overwrite(*work, span);
  }
}

std::vector<WorkRef> dependencies(const std::vector<Use>& uses, std::uint64_t queue) {
  if (is_idle()) return {};
  return select([&](const Work& work) {
    return work.queue() != queue &&
           std::ranges::any_of(uses, [&](const Use& use) { return conflicts(work, use.span); });
  });
}

void prune(Clock& clock) {
  const std::scoped_lock lock(state().mutex);
  clock.forget_queues_if([](std::uint64_t queue) {
    return std::ranges::find(state().works, queue, &Work::queue) == state().works.end();
  });
}

}  // namespace tbuf::detail::timeline
