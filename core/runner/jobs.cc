#include "core/runner/jobs.h"

#include "core/base/text.h"
#include "core/stream/completion.h"
#include "core/stream/observer.h"

namespace tbuf::detail {
namespace {

constexpr std::uint64_t id_count = std::uint64_t{1} << 31;
constexpr std::size_t failures_kept = 1024;

/// Whether the outcome is final, and a wait for the job would tell an observer nothing.
bool is_over(const Work& job) {
  return has_settled(job) && (job.observer == nullptr || !job.observer->counts_as_running(job));
}

}  // namespace

std::uint32_t Jobs::next_id() const {
  const std::scoped_lock lock(mutex_);
  return (first_recent_ + recent_.size()) % id_count;
}

void Jobs::add(WorkRef work) {
  const std::scoped_lock lock(mutex_);
  recent_.push_back({std::move(work)});
  forget_finished();
}

WorkRef Jobs::last() const {
  const std::scoped_lock lock(mutex_);
  return recent_.empty() ? nullptr : recent_.back().work;
}

// The last job stays, for the next one to follow.
void Jobs::forget_finished() {
  for (; recent_.size() > 1 && is_over(*recent_.front().work);
       recent_.pop_front(), ++first_recent_) {
    if (error_of(*recent_.front().work)) failed_.emplace(first_recent_, std::move(recent_.front()));
  }
  for (; failed_.size() > failures_kept; failed_.erase(failed_.begin())) {
    first_known_ = failed_.begin()->first + 1;
  }
}

std::uint64_t Jobs::number_of(std::int64_t id) const {
  const std::uint64_t count = first_recent_ + recent_.size();
  if (id < 0 || std::cmp_greater_equal(id, std::min(count, id_count))) {
    fail(ErrorCode::invalid_argument, "there is no job ", id, "; the runner has queued ", count);
  }
  return count - 1 - (count - 1 - id) % id_count;
}

WorkRef Jobs::find(std::int64_t id) const {
  const std::scoped_lock lock(mutex_);
  const std::uint64_t number = number_of(id);
  if (number >= first_recent_) return recent_[number - first_recent_].work;
  if (number < first_known_) {
    fail(ErrorCode::out_of_range, "the outcome of job ", id, " is no longer known: over ",
         failures_kept, " jobs have failed since");
  }
  const auto failed = failed_.find(number);
  return failed != failed_.end() ? failed->second.work : nullptr;
}

std::vector<WorkRef> Jobs::mark_thrown(std::uint64_t first, std::uint64_t last) {
  const std::scoped_lock lock(mutex_);
  std::vector<WorkRef> unthrown;
  const auto mark = [&](Job& job) {
    if (error_of(*job.work) && !std::exchange(job.was_thrown, true)) unthrown.push_back(job.work);
  };
  for (auto job = failed_.lower_bound(first); job != failed_.upper_bound(last); ++job) {
    mark(job->second);
  }
  for (std::uint64_t number = std::max(first, first_recent_); number <= last; ++number) {
    mark(recent_[number - first_recent_]);
  }
  return unthrown;
}

bool Jobs::wait(std::int64_t id, Deadline deadline) {
  std::unique_lock lock(mutex_);
  if (id < 0 && recent_.empty()) return true;
  const std::uint64_t number = id < 0 ? first_recent_ + recent_.size() - 1 : number_of(id);
  lock.unlock();

  std::exception_ptr error;
  if (const WorkRef job = find(static_cast<std::int64_t>(number % id_count))) {
    if (!wait_on_host(job, deadline)) return false;
    error = take_outcome(job);
  }
  const std::vector<WorkRef> unthrown = mark_thrown(id < 0 ? 0 : number, number);
  for (const WorkRef& job : unthrown) take_outcome(job);
  if (id < 0) error = unthrown.empty() ? nullptr : error_of(*unthrown.front());
  if (!error && Scheduler::has_failures()) error = take_callbacks_error(*last());
  if (error) std::rethrow_exception(error);
  return true;
}

void Jobs::finish() const noexcept {
  if (const WorkRef work = last()) wait_on_host_quietly(work);
}

}  // namespace tbuf::detail
