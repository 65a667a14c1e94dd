#include "core/runner/jobs.h"

#include "core/base/text.h"
#include "core/stream/dependency_tracker.h"

namespace tbuf::detail {
namespace {

constexpr std::uint64_t id_count = std::uint64_t{1} << 31;
constexpr std::size_t failures_kept = 1024;

}  // namespace

std::uint32_t Jobs::next_id() const {
  const std::scoped_lock lock(mutex_);
  return (retired_ + running_.size()) % id_count;
}

void Jobs::add(WorkRef work) {
  const std::scoped_lock lock(mutex_);
  running_.push_back(std::move(work));
  retire();
}

WorkRef Jobs::last() const {
  const std::scoped_lock lock(mutex_);
  return running_.empty() ? nullptr : running_.back();
}

void Jobs::finish() const noexcept {
  if (const WorkRef work = last()) {
    work->wait();
    timeline::observe(*work);
  }
}

std::uint64_t Jobs::number_of(std::int64_t id) const {
  const std::uint64_t count = retired_ + running_.size();
  if (std::cmp_greater_equal(id, std::min(count, id_count))) {
    fail(ErrorCode::invalid_argument, "there is no job ", id, "; the runner has queued ", count);
  }
  return count - 1 - (count - 1 - id) % id_count;
}

// The last job stays, for the next one to follow.
void Jobs::retire() {
  for (; running_.size() > 1 && !running_.front()->tracked; running_.pop_front(), ++retired_) {
    if (std::exception_ptr error = running_.front()->error()) {
      failures_.emplace(retired_, Failure{std::move(error)});
    }
  }
  for (; failures_.size() > failures_kept; failures_.erase(failures_.begin())) {
    forgotten_ = failures_.begin()->first + 1;
  }
}

bool Jobs::wait(std::int64_t id, Deadline deadline) {
  std::unique_lock lock(mutex_);
  if (id < 0 && running_.empty()) return true;
  const std::uint64_t number = id < 0 ? retired_ + running_.size() - 1 : number_of(id);
  std::vector<std::pair<std::uint64_t, WorkRef>> concerned;
  for (std::uint64_t n = id < 0 ? retired_ : std::max(number, retired_); n <= number; ++n) {
    concerned.emplace_back(n, running_[n - retired_]);
  }
  lock.unlock();

  if (!concerned.empty()) {
    if (!concerned.back().second->wait(deadline)) return false;
    timeline::observe(*concerned.back().second);
  }
  for (const auto& [n, work] : concerned) {
    std::exception_ptr error = work->error();
    if (!error) continue;
    timeline::take_error([&job = *work](const Work& other) { return &other == &job; });
    const std::scoped_lock relock(mutex_);
    if (n >= forgotten_) failures_.emplace(n, Failure{std::move(error)});
  }
  report(number, id < 0);
  return true;
}

void Jobs::report(std::uint64_t number, bool earlier_too) {
  const std::scoped_lock lock(mutex_);
  std::exception_ptr first;
  const auto end = failures_.upper_bound(number);
  for (auto entry = failures_.lower_bound(earlier_too ? 0 : number); entry != end; ++entry) {
    Failure& failure = entry->second;
    if (!first && !(earlier_too && failure.reported)) first = failure.error;
    failure.reported = true;
  }
  if (first) std::rethrow_exception(first);
  if (!earlier_too && number < forgotten_) {
    fail(ErrorCode::out_of_range, "the outcome of job ", number % id_count,
         " is no longer known: ", "over ", failures_kept, " jobs have failed since");
  }
}

}  // namespace tbuf::detail
