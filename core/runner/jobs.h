#pragma once

#include <deque>
#include <map>

#include "core/stream/work.h"

namespace tbuf::detail {

/// A runner's queued jobs, by number, in memory that does not grow with their count. Each job
/// comes after the one before it. Thread-safe.
class Jobs {
 public:
  /// Ids start again before they turn negative as an int, which is how VART's users hold them.
  std::uint32_t next_id() const;
  void add(WorkRef work);
  /// Null before the first.
  WorkRef last() const;

  /// False if the deadline came first. Throws the job's error or, for a negative id, the first
  /// that no call of this has thrown yet.
  bool wait(std::int64_t id, Deadline deadline);

  /// Waits for all, and leaves their errors.
  void finish() const noexcept;

 private:
  struct Failure {
    std::exception_ptr error;
    bool reported = false;
  };

  std::uint64_t number_of(std::int64_t id) const;
  void retire();
  void report(std::uint64_t number, bool earlier_too);

  mutable std::mutex mutex_;
  std::uint64_t retired_ = 0;    // The jobs numbered below this are complete.
  std::deque<WorkRef> running_;  // Those from there on.
  std::map<std::uint64_t, Failure> failures_;
  std::uint64_t forgotten_ = 0;  // A job below this may have failed with no record left.
};

}  // namespace tbuf::detail
