#pragma once

#include <string>

#include "core/base/turn.h"
#include "core/stream/vendor_stream.h"

namespace tbuf::detail {

/// What a Stream is: work in order, on a vendor's stream or on a thread. Thread-safe.
class Queue {
 public:
  /// With no `vendor`, a thread runs the work. A `name` ends the label of each piece of work.
  explicit Queue(DeviceRef device, std::string name = {},
                 std::unique_ptr<VendorStream> vendor = {});
  Queue(const Queue&) = delete;
  Queue& operator=(const Queue&) = delete;
  /// Waits for its work, and leaves the errors that nothing has reported with their memory.
  ~Queue();

  const DeviceRef& device() const { return device_; }
  /// Returns the order in which to allocate memory for this stream.
  StreamOrder order() const { return {vendor_ ? vendor_->native() : nullptr, backlog_.get()}; }

  /// Returns the vendor's stream, or 0, once all the work so far is on it.
  std::uint64_t share_vendor_handle();

  /// Waits while the backlog is full. `submit` does too, so this is for a caller who would rather
  /// not wait later.
  void make_room();

  /// Queues the work. It fails with any work whose result it reads. A vendor's stream is given it
  /// at once, unless it must be held back, and this then throws its error.
  WorkRef submit(Submission submission);

  /// Returns a marker for the point after all that is queued now.
  WorkRef mark();

  /// Returns work of this stream that has finished with no error.
  WorkRef make_finished_work() const;

 private:
  WorkRef enqueue(Submission submission, bool is_marker);
  bool involves_a_vendor(const Work& work) const;
  void hand_to_worker(Scheduler::Lock& lock, const WorkRef& work);

  const DeviceRef device_;
  const std::string name_;
  const std::unique_ptr<VendorStream> vendor_;
  const std::shared_ptr<Backlog> backlog_;

  Turn turn_;  // It keeps the work in one order for the observer, the backlog and the vendor.
  std::uint64_t sequence_ = 0;

  // The scheduler's lock guards these two.
  WorkRef latest_;
  std::size_t held_back_ = 0;  // The worker has yet to give this much work to the vendor's stream.
};

}  // namespace tbuf::detail
