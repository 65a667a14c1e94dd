#pragma once

#include <chrono>
#include <cstdint>
#include <exception>
#include <functional>
#include <memory>
#include <string_view>

#include "tbuf/device/device.h"

namespace tbuf {

namespace detail {
class Queue;
class Work;
}  // namespace detail

/// A point in a stream, which is complete when all that was queued before it is. Its outcome is the
/// first error of that work which nothing has reported yet. The event of a job, from
/// `Runner::event`, has that job's error as its outcome. Thread-safe.
class TBUF_API Event {
 public:
  /// Its argument is the outcome, which is null if there was no error.
  using Callback = std::function<void(std::exception_ptr error)>;

  Event(const Event&) = default;
  Event& operator=(const Event&) = default;

  /// This does not block. Once the event is complete it stays so, and this throws as `synchronize`
  /// does.
  bool is_complete() const;

  /// Waits for the work and its callbacks, and throws the outcome if that is an error.
  void synchronize() const;

  /// The same, but it returns false if the time runs out first. It may be repeated.
  [[nodiscard]] bool wait_for(std::chrono::nanoseconds timeout) const;

  /// Has the callback called once, when the event is complete, and counts its error as reported. A
  /// stream's callbacks run in order on a thread of their own, or on the caller's if the stream is
  /// gone. They may queue work and wait for it. What one throws is thrown by the stream's next
  /// wait.
  void on_complete(Callback callback) const;

  /// Returns a new descriptor for `poll` or an event loop, which the caller closes. It becomes
  /// readable when the event is complete, and `synchronize` then gives the outcome at once.
  [[nodiscard]] int descriptor() const;

 private:
  friend struct detail::Internals;
  explicit Event(std::shared_ptr<detail::Work> work) : work_(std::move(work)) {}

  std::shared_ptr<detail::Work> work_;
};

/// Work that runs in order, while the host goes on. Two streams are ordered only by events.
/// Copies of a Stream share it, and the last one waits for its work. Thread-safe.
///
/// Where the backend has streams of its own this is one of them, and work that the vendor cannot
/// queue runs, in its turn, before the call returns. Elsewhere it is a thread.
class TBUF_API Stream {
 public:
  explicit Stream(const Device& device);
  /// Messages call the stream by its name. One that has none is numbered.
  Stream(const Device& device, std::string_view name);

  /// Wraps the vendor's stream, such as a cudaStream_t, which must outlive all that uses it.
  static Stream adopt(const Device& device, std::uintptr_t native_handle);

  Stream(const Stream&) = default;
  Stream& operator=(const Stream&) = default;

  Device device() const;

  /// Returns the vendor's stream, or 0 if the backend has none, once all the work so far is on it.
  std::uintptr_t native_handle() const;

  /// The event also covers what others have queued through the native handle.
  Event record() const;

  /// Makes later work wait for the event, which may be of any device. This only queues, with one
  /// exception: a vendor's stream that was adopted, or whose handle was taken, can wait for another
  /// backend's event only if its backend has holds and that event's work touches no device with
  /// streams of its own. Otherwise the caller waits.
  void wait(const Event& event) const;

  /// The same as `record().synchronize()`.
  void synchronize() const;

  friend bool operator==(const Stream&, const Stream&) = default;

 private:
  friend struct detail::Internals;
  explicit Stream(std::shared_ptr<detail::Queue> queue) : queue_(std::move(queue)) {}

  std::shared_ptr<detail::Queue> queue_;
};

}  // namespace tbuf
