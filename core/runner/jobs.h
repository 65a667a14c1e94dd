#pragma once

#include <deque>
#include <map>
#include <mutex>

#include "core/stream/work.h"

namespace tbuf::detail {

/// Finds a runner's queued jobs by number, in memory that does not grow with their count. Each job
/// comes after the one before it. Thread-safe.
class Jobs {
 public:
  /// Ids start again before they turn negative as an int, which is how VART's users hold them.
  std::uint32_t next_id() const;
  void add(WorkRef work);
  /// Returns null before the first job.
  WorkRef last() const;

  /// Returns null for a job that succeeded and is forgotten. Throws if there is no such job, or if
  /// it may have failed and is forgotten.
  WorkRef find(std::int64_t id) const;

  /// Returns false if the deadline came first. Throws the job's error or, for a negative id, the
  /// first that no call of this has thrown yet.
  bool wait(std::int64_t id, Deadline deadline);

  /// Waits for all jobs, and leaves their errors for others to report.
  void finish() const noexcept;

 private:
  struct Job {
    WorkRef work;
    bool was_thrown = false;
  };

  std::uint64_t number_of(std::int64_t id) const;
  void forget_finished();
  /// Marks the failed jobs numbered from `first` to `last` as thrown, and returns those that were
  /// not.
  std::vector<WorkRef> mark_thrown(std::uint64_t first, std::uint64_t last);

  mutable std::mutex mutex_;
  std::uint64_t first_recent_ = 0;       // The jobs that are numbered below this have finished.
  std::deque<Job> recent_;               // These are the jobs from there on.
  std::map<std::uint64_t, Job> failed_;  // These are the latest of the earlier ones that failed.
  std::uint64_t first_known_ = 0;        // A job below this may have failed with no record left.
};

}  // namespace tbuf::detail
