#pragma once

#include "core/stream/scheduler.h"

namespace tbuf::detail {

/// Gives work to one of a backend's own streams, behind the work of other streams that it follows.
/// Each member that takes a lock needs the scheduler's, and may let go of it for a while.
class VendorStream {
 public:
  /// Makes a stream, or wraps the vendor's `*adopted`.
  VendorStream(const DeviceRef& device, const std::uint64_t* adopted);

  const std::shared_ptr<NativeStream>& native() const { return native_; }

  /// From now on the program may queue on the stream by itself, so no work may be held back.
  void share() { is_shared_ = true; }

  /// Returns whether the work should be issued now. If not, it follows work that the vendor cannot
  /// wait for, and the stream's thread is to issue it later.
  bool can_issue_at_once(const Scheduler::Lock& lock, const Work& work) const;

  /// On a shared stream, waits for the dependencies that `issue` would otherwise block on.
  void wait_for_host_work(Scheduler::Lock& lock, const Submission& work) const;

  /// Runs the work's body on the stream, and records its event. If that fails, the work has ended
  /// with the error, and nothing of it is left running.
  void issue(Scheduler::Lock& lock, Work& work) const noexcept;

 private:
  bool understands_event_of(const Work& earlier) const;
  bool can_hold_for(const Submission& work, const Work& earlier) const;
  void follow(Scheduler::Lock& lock, const Work& work, const WorkRef& earlier) const;
  bool hold_until(Scheduler::Lock& lock, const WorkRef& earlier) const;
  void wait_for_foreign_memory(Scheduler::Lock& lock, const Work& work) const;

  const DeviceRef device_;
  const std::shared_ptr<NativeStream> native_;
  std::atomic<bool> is_shared_;
};

}  // namespace tbuf::detail
