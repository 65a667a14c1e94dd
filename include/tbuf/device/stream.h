#pragma once

#include <cstdint>
#include <memory>

#include "tbuf/device/device.h"

namespace tbuf {

namespace detail {
class Queue;
class Work;
}  // namespace detail

/// A point in a stream: all that was queued on it before. Thread-safe.
class TBUF_API Event {
 public:
  Event(const Event&) = default;
  Event& operator=(const Event&) = default;

  /// Does not block. Once complete, it throws as `synchronize` does.
  bool is_complete() const;

  /// Waits, and throws the first error before it that nothing has reported yet.
  void synchronize() const;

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

  /// Wraps the vendor's stream, such as a cudaStream_t, which must outlive all that uses it.
  static Stream adopt(const Device& device, std::uintptr_t native_handle);

  Stream(const Stream&) = default;
  Stream& operator=(const Stream&) = default;

  Device device() const;

  /// The vendor's stream, or 0 if the backend has none.
  std::uintptr_t native_handle() const;

  /// Covers what others queued through the native handle too.
  Event record() const;

  /// Makes later work wait for the event, which may be of any device.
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
