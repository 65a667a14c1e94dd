// Takes work from its admission to its end. It holds all the queued work of the process, since two
// buffers may name the same bytes. One lock guards that, and nothing waits or calls out under it.
#pragma once

#include <set>

#include "core/base/fork.h"
#include "core/stream/dependency_tracker.h"
#include "core/stream/failure_log.h"

namespace tbuf::detail {

class Scheduler {
 public:
  using Lock = std::unique_lock<std::mutex>;

  /// Past this much unfinished work on a stream, queueing more waits for the oldest.
  static constexpr std::size_t backlog_limit = 1024;

  static Scheduler& instance();

  // These two take no lock.

  /// Whether there is no work for a blocking call to wait for, and no error to report.
  static bool is_idle() { return idle.load(std::memory_order_acquire); }
  static bool has_failures() { return any_failure.load(std::memory_order_acquire); }

  /// Guards the scheduler, every Backlog and all admitted Work. A member that takes a Lock needs it
  /// held, and one that takes it by a plain reference may let go of it for a while.
  Lock lock() { return Lock(mutex_); }

  /// Adds the work to its stream's backlog, and tracks its uses.
  void admit(const Lock& lock, const WorkRef& work);

  /// Returns the work that conflicts with the footprint: each stream's latest. Finished work counts
  /// until the release callbacks up to it have run.
  std::vector<WorkRef> conflicts(const Lock& lock, const Footprint& footprint) const;

  /// Returns the error that keeps the work from running, once its dependencies have finished.
  std::exception_ptr inherited_error(const Lock& lock, const Work& work) const;

  /// Notes that a vendor's stream has the work, so that later work reads what this writes.
  void note_issued(const Lock& /*lock*/, const Work& work) { failures_.note_coming_writes(work); }

  /// Ends the oldest work of a backlog: logs its error, releases its memory, and posts its
  /// callbacks. Its dependencies have finished.
  void retire(Lock& lock, const WorkRef& work) noexcept;

  /// Waits until the work has finished, and retires what a vendor's events show to have ended on
  /// the way. Returns false if the deadline came first. Throws only in a forked child.
  bool wait(Lock& lock, const WorkRef& work, Deadline deadline = no_deadline);

  /// Takes a marker out of its backlog if the caller has the only way to ask about it. A later
  /// marker of that stream must exist.
  void drop_if_forgotten(const Lock& lock, const WorkRef& marker);

  /// Has the work retire as soon as it ends, with no further call from the program.
  void watch(const WorkRef& work);

  /// Retires all the work on vendors' streams that has ended by now.
  void poll_vendors() noexcept;

  /// Calls `change(FailureLog&, serial of the next work)`, and returns its result.
  template <class Change>
  auto with_failures(const Lock& /*lock*/, Change change) {
    auto result = change(failures_, next_serial_);
    tidy();
    return result;
  }

 private:
  Scheduler();

  void untrack(const Lock& lock, const WorkRef& work, std::vector<Use> uses);
  bool ask_event(Lock& lock, Work& work, bool blocks);
  void poll_while_watched(const std::shared_ptr<Backlog>& backlog) noexcept;
  void tidy();

  static inline std::atomic<bool> idle{true};
  static inline std::atomic<bool> any_failure{false};

  ForkSafeMutex mutex_;
  DependencyTracker<Work> tracker_;
  FailureLog failures_;
  std::set<Backlog*> busy_;  // These have unfinished work, which keeps them alive.
  std::uint64_t next_serial_ = 1;
};

/// Starts one of the backlog's threads, unless it runs already.
void start_thread(Backlog& backlog, TaskThread& thread);

/// Whether the stream's threads or its unfinished work were left behind by a fork.
bool is_orphaned(const Backlog& backlog);
void require_threads(const Backlog& backlog);

/// Returns the exception that is being handled, with the work's label before its message.
std::exception_ptr current_error_of(const Work& work) noexcept;

/// Leaves each error with its memory, if that still lives. Call it without the lock.
void defer_to_memory(const std::vector<FailureLog::Orphan>& orphans) noexcept;

}  // namespace tbuf::detail
