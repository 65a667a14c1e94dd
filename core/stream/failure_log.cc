#include "core/stream/failure_log.h"

#include <algorithm>

namespace tbuf::detail {
namespace {

/// A stream that nothing waits for keeps this many errors.
constexpr std::ptrdiff_t most_of_a_stream = 1024;

}  // namespace

bool FailureLog::Failure::precedes(const Work& work) const {
  const auto first = reached.find(work.stream());
  return first != reached.end() && first->second <= work.sequence;
}

bool FailureLog::Failure::feeds(const Footprint& footprint, std::uint64_t readers_serial) const {
  return footprint.reads() && std::ranges::any_of(results, [&](const Result& result) {
           return (result.is_borrowed || !result.memory.expired()) &&
                  readers_serial <= result.replaced_at && result.bytes.overlaps(footprint);
         });
}

void FailureLog::Failure::abandon(std::vector<Orphan>& orphans) const {
  for (const Result& result : results) orphans.push_back({result.memory, error});
}

std::exception_ptr FailureLog::error_that_feeds(const Work& work) const {
  for (const Failure& failure : failures_) {
    if (work.serial <= failure.serial || work.serial >= failure.reported_at) continue;
    const auto is_fed = [&](const Footprint& footprint) {
      return failure.feeds(footprint, work.serial);
    };
    if (std::ranges::any_of(work.uses, is_fed, &Use::footprint) ||
        std::ranges::any_of(work.after_conflicts, is_fed)) {
      return failure.error;
    }
  }
  return nullptr;
}

void FailureLog::note_end(const Work& work, std::vector<Orphan>& orphans) {
  for (Failure& failure : failures_) {
    const auto is_after = [&](const WorkRef& earlier) { return failure.precedes(*earlier); };
    if (std::ranges::any_of(work.dependencies, is_after)) {
      failure.reached.emplace(work.stream(), work.sequence);
    }
  }
  for (const Use& use : work.uses) note_write(use.footprint);
  if (!work.error) return;
  std::vector<Result> results;
  for (const Use& use : work.uses) {
    if (use.span.writes()) results.emplace_back(use);
  }
  add(work, work.error, std::move(results));
  keep_to_limit(work.stream(), orphans);
}

void FailureLog::add(const Work& work, std::exception_ptr error, std::vector<Result> results) {
  failures_.push_back({work.stream(),
                       work.serial,
                       std::move(error),
                       std::move(results),
                       {{work.stream(), work.sequence}}});
}

std::vector<FailureLog::Orphan> FailureLog::add_callbacks_error(const Work& work,
                                                                std::exception_ptr error) {
  std::vector<Orphan> orphans;
  if (work.backlog->is_closed) return orphans;
  add(work, std::move(error), {});
  failures_.back().is_callbacks = true;
  keep_to_limit(work.stream(), orphans);
  return orphans;
}

// The first error stays, since that is the one which a wait for the stream throws.
void FailureLog::keep_to_limit(std::uint64_t stream, std::vector<Orphan>& orphans) {
  const auto counts = [&](const Failure& failure) {
    return failure.stream == stream && !failure.is_reported();
  };
  if (std::ranges::count_if(failures_, counts) <= most_of_a_stream) return;
  const auto first = std::ranges::find_if(failures_, counts);
  const auto second = std::find_if(std::next(first), failures_.end(), counts);
  second->abandon(orphans);
  failures_.erase(second);
}

void FailureLog::note_coming_writes(const Work& work) {
  for (Failure& failure : failures_) {
    for (Result& result : failure.results) {
      const auto replaces = [&](const Use& use) { return use.footprint.replaces(result.bytes); };
      if (std::ranges::any_of(work.uses, replaces)) {
        result.replaced_at = std::min(result.replaced_at, work.serial);
      }
    }
  }
}

void FailureLog::note_write(const Footprint& footprint) {
  for (Failure& failure : failures_) {
    std::erase_if(failure.results,
                  [&](const Result& result) { return footprint.replaces(result.bytes); });
  }
}

template <class Matches>
std::exception_ptr FailureLog::take(std::uint64_t next_serial, Matches matches) {
  std::exception_ptr first;
  for (Failure& failure : failures_) {
    if (failure.is_reported() || !matches(failure)) continue;
    if (!first) first = failure.error;
    // The earlier work from which it inherited the error has now been reported too.
    for (Failure& cause : failures_) {
      if (cause.error == failure.error && !cause.is_reported()) cause.reported_at = next_serial;
      if (&cause == &failure) break;
    }
  }
  return first;
}

std::exception_ptr FailureLog::take_up_to(const Work& point, std::uint64_t next_serial) {
  return take(next_serial, [&](const Failure& failure) { return failure.precedes(point); });
}

std::exception_ptr FailureLog::take_for_reader(const Footprint& footprint,
                                               std::uint64_t next_serial) {
  return take(next_serial, [&](const Failure& failure) { return failure.feeds(footprint); });
}

std::exception_ptr FailureLog::take_own(const Work& work, std::uint64_t next_serial) {
  return take(next_serial, [&](const Failure& failure) {
    return failure.serial == work.serial && failure.error == work.error;
  });
}

std::exception_ptr FailureLog::take_callbacks_error(const Work& point, std::uint64_t next_serial) {
  return take(next_serial, [&](const Failure& failure) {
    return failure.is_callbacks && failure.precedes(point);
  });
}

std::vector<FailureLog::Orphan> FailureLog::take_orphans(std::uint64_t stream,
                                                         std::uint64_t next_serial) {
  std::vector<Orphan> orphans;
  for (Failure& failure : failures_) {
    if (failure.stream != stream || failure.is_reported()) continue;
    failure.abandon(orphans);
    failure.reported_at = next_serial;
  }
  return orphans;
}

}  // namespace tbuf::detail
