#pragma once

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <optional>
#include <vector>

#include "core/memory/memory.h"
#include "tbuf/types/tensor_desc.h"

namespace tbuf::detail {

using Deadline = std::chrono::steady_clock::time_point;
inline constexpr Deadline no_deadline = Deadline::max();
inline constexpr Deadline without_waiting = Deadline::min();

/// Bytes that queued work reads or writes, which it keeps alive.
struct Use {
  Use(const Span& bytes, const TensorDesc& desc)
      : span(bytes), memory(bytes.memory->shared_from_this()), tensor(desc) {
    span.name = tensor.get_name().c_str();
  }

  Span span;
  MemoryRef memory;
  TensorDesc tensor;
  std::optional<std::size_t> fingerprint;  ///< Of host memory that a sanitizer watches.
  bool overwritten = false;                ///< Later work, or the host, replaces all these bytes.
};

/// A vector clock: for each queue, the last of its work that is known to come before.
class Clock {
 public:
  std::uint64_t at(std::uint64_t queue) const;
  void advance(std::uint64_t queue, std::uint64_t sequence);
  void merge(const Clock& other);

  template <class Predicate>
  void forget_queues_if(Predicate is_gone) {
    std::erase_if(entries_, [&](const auto& entry) { return is_gone(entry.first); });
  }

 private:
  std::vector<std::pair<std::uint64_t, std::uint64_t>> entries_;
};

/// How far a queue has come. Its work shares it, and may outlive the queue.
struct Progress {
  void finish(std::uint64_t sequence);

  /// A thread now serves the queue. A forked child has no such thread, and finds it orphaned.
  void note_thread();
  bool is_orphaned() const;
  void require_thread() const;

  std::mutex mutex;
  std::condition_variable changed;
  std::uint64_t finished = 0;  ///< Run by the queue's thread, or handed to the vendor's stream.
  std::uint64_t wanted = 0;    ///< The last that something waits for.
  std::exception_ptr backlog;  ///< The first unreported error of work that is no longer tracked.

 private:
  std::atomic<unsigned> generation_{0};
};

/// A copy or a job on a queue, or just a point in one. Thread-safe, apart from the members that
/// the timeline guards.
class Work {
 public:
  Work(std::uint64_t queue, std::uint64_t sequence, Clock clock, std::shared_ptr<Progress> progress)
      : queue_(queue),
        sequence_(sequence),
        clock_(std::move(clock)),
        progress_(std::move(progress)) {}
  Work(const Work&) = delete;
  Work& operator=(const Work&) = delete;
  ~Work();

  std::uint64_t queue() const { return queue_; }
  std::uint64_t sequence() const { return sequence_; }
  const Clock& clock() const { return clock_; }
  Progress& progress() const { return *progress_; }

  /// Whether `other` is this, or is ordered before it.
  bool follows(const Work& other) const { return clock_.at(other.queue_) >= other.sequence_; }

  /// Marks its end in the vendor's stream. Before its sequence number is finished only.
  void record_event(const DeviceRef& device, const NativeStream& stream);
  /// Has the vendor's stream wait for that event. False if there is none that it understands.
  bool precede(const NativeStream& stream);

  /// False if the deadline came first. A failure becomes its error.
  bool wait(Deadline deadline = no_deadline) noexcept;
  /// The same, but it also throws a failure of the wait itself, after which the work may still run.
  bool wait_or_throw(Deadline deadline = no_deadline);

  /// Keeps only the first error.
  void fail(std::exception_ptr error) noexcept;
  std::exception_ptr error() const;
  bool has_failed() const { return has_failed_; }

  // Guarded by the timeline, once it has the work.
  std::string label;
  std::vector<Use> uses;
  bool on_vendor_stream = false;
  bool checked = false;     ///< A sanitizer is concerned, so it counts as running until observed.
  bool observed = false;    ///< The host knows that it is complete.
  bool found_late = false;  ///< Its error is the host's doing, found as it was observed.
  bool has_spread = false;  ///< The work that was queued behind it has been told of its error.
  std::atomic<bool> tracked{false};

 private:
  bool wait_for_progress(Deadline deadline);
  bool wait_for_event(Deadline deadline);

  const std::uint64_t queue_;
  const std::uint64_t sequence_;
  const Clock clock_;
  const std::shared_ptr<Progress> progress_;
  std::exception_ptr error_;  // Guarded by the progress's mutex.
  std::atomic<bool> has_failed_{false};
  DeviceRef event_device_;
  void* event_ = nullptr;
};

using WorkRef = std::shared_ptr<Work>;

}  // namespace tbuf::detail
