// The data of the stream engine: a piece of work, and the backlog of a stream.
#pragma once

#include <atomic>
#include <deque>
#include <exception>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "core/base/task_thread.h"
#include "core/memory/footprint.h"
#include "core/stream/callback_tickets.h"

namespace tbuf::detail {

class Observer;
class Work;
using WorkRef = std::shared_ptr<Work>;

/// An event of a backend, which completes after all that its stream held when this was made.
class VendorEvent {
 public:
  VendorEvent(DeviceRef device, const NativeStream& stream) : device_(std::move(device)) {
    device_->call<&tbuf_backend::record_event>(nullptr, stream.handle(), &handle_);
  }
  VendorEvent(const VendorEvent&) = delete;
  VendorEvent& operator=(const VendorEvent&) = delete;
  ~VendorEvent() { device_->release<&tbuf_backend::release_event>(handle_); }

  DeviceState& device() const { return *device_; }
  void* handle() const { return handle_; }

 private:
  DeviceRef device_;
  void* handle_ = nullptr;
};

/// What a stream has yet to finish. Its work shares it, so it may outlive the stream. The
/// scheduler's lock guards the members that change.
struct Backlog {
  const std::uint64_t id;
  const bool is_vendors;
  const bool is_sanitizers;  ///< Its device has TBUF_DEVICE_CHECKS_ORDER.

  std::deque<WorkRef> unfinished{};        ///< The oldest comes first.
  std::atomic<std::uint64_t> finished{0};  ///< All work up to this sequence number has finished.
  std::uint64_t wanted = 0;                ///< Something waits for the work up to this one.
  std::uint64_t wake_at = UINT64_MAX;      ///< A sleeper wants to know when this one finishes.
  std::uint64_t watched = 0;               ///< The watcher polls until this one has finished.
  bool is_watching = false;
  bool is_closed = false;  ///< The stream is gone, so nothing more can wait for it.
  Condition changed{};

  const std::shared_ptr<CallbackCounter> callbacks = std::make_shared<CallbackCounter>();
  /// The release callbacks of its finished work, and of all that this follows, that may be pending.
  std::vector<CallbackTicket> releases{};

  /// It runs work that the caller cannot: all work of a stream that is no vendor's.
  TaskThread worker{"tbuf-stream"};
  /// It polls a vendor's events while something waits to be told.
  TaskThread watcher{"tbuf-watch"};
  /// It runs the program's callbacks, so that no work ever waits for one.
  TaskThread notifier{"tbuf-callback"};

  // These are fork generations plus one, or 0 for none. A later generation has no such thing.
  std::atomic<unsigned> threads_generation{0};  ///< A thread started in this one.
  std::atomic<unsigned> work_generation{0};     ///< The unfinished work was queued in this one.
};

/// What a caller asks a stream to do.
struct Submission {
  using Body = std::function<void(const ExecutionContext&)>;

  std::string label;  ///< Messages call it this, as in "the fill of 'x'".
  std::vector<Use> uses{};
  /// It may touch only the bytes of `uses`. It may hold placements, but no TensorBuffer, whose end
  /// could wait for this very work.
  Body body{};
  std::vector<WorkRef> dependencies{};  ///< It starts after these.
  /// It also starts after the work of any stream that conflicts with these.
  std::vector<Footprint> after_conflicts{};
  /// It may call a backend that has streams. The queue also sets this if its buffers belong to one,
  /// or if it follows such work.
  bool involves_a_vendor = false;
};

/// A copy, a job or a wait on a stream, or a marker that only names a point in one. The scheduler's
/// lock guards the members that change, from the time that the work is admitted.
class Work : public Submission, public std::enable_shared_from_this<Work> {
 public:
  enum class State {
    queued,    ///< Its body has not run to the end.
    issued,    ///< A vendor's stream has it, and `event` tells when it ends.
    ended,     ///< It touches no memory any more.
    retiring,  ///< A thread is releasing what it held.
    finished,
  };

  Work(Submission submission, std::shared_ptr<Backlog> on, std::uint64_t number)
      : Submission(std::move(submission)), backlog(std::move(on)), sequence(number) {}

  std::uint64_t stream() const { return backlog->id; }
  bool is_finished() const { return backlog->finished >= sequence; }

  const std::shared_ptr<Backlog> backlog;
  const std::uint64_t sequence;  ///< Its number in its stream, from 1.
  std::uint64_t serial = 0;      ///< Its number among all the work of the process.
  bool is_marker = false;

  State state = State::queued;
  std::shared_ptr<VendorEvent> event;
  int askers = 0;  ///< So many threads are asking the event, and it retires only after them.
  std::exception_ptr error;
  /// Its event gave the error, so it may still have been running.
  bool end_is_unconfirmed = false;
  std::uint64_t serial_at_finish = 0;  ///< Work from this serial on never had to wait for it.

  /// The library's own hooks, which run as it retires and do not block.
  std::vector<std::function<void()>> on_end;
  /// What runs on the notifier once it has finished: first the program's code, and then signals.
  std::vector<std::function<void(std::exception_ptr)>> callbacks;
  std::vector<std::function<void()>> signals;
  // A wait on the host for finished work also waits for these.
  CallbackTicket own_callbacks;          ///< Those of its stream, up to its own.
  std::vector<CallbackTicket> releases;  ///< Its backlog's, as they were when it finished.
  /// A callback that is added after this is set does not make the work's event incomplete again.
  bool was_seen_complete = false;

  Observer* observer = nullptr;
  std::shared_ptr<void> observers_record;
};

}  // namespace tbuf::detail
