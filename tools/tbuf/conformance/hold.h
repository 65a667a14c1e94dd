// Keeps a stream from starting its work, so that work which runs out of turn always shows.
#pragma once

#include "tools/tbuf/conformance/check.h"

namespace tbuf::conformance {

/// What is queued on the stream from now on waits, until `release` at the longest.
///
/// A stream that can wait for the host stands behind a gate. Any other can only be kept busy with
/// transfers. A backend may block in a call until the stream moves on, so a hold also ends by
/// itself: the later, the greater the `effort`.
class Hold {
 public:
  static constexpr int most_effort = 5;

  /// `before_opening` runs on any thread, just before the gate opens.
  explicit Hold(const Stream& stream, int effort = 0, std::function<void()> before_opening = {});
  Hold(const Hold&) = delete;
  Hold& operator=(const Hold&) = delete;
  ~Hold();

  /// Lets the stream go on, and returns whether it had stood until now. A gate first waits for the
  /// process's other threads to finish what they can, since a driver may run its work on those.
  bool release();

 private:
  class Gate;

  std::size_t make_ballast(const Device& device, std::size_t size);
  void keep_busy(const Stream& stream, int effort);

  std::unique_ptr<Gate> gate_;
  Buffer ballast_;
  Buffer ballast_on_host_;
  std::optional<Event> end_;
};

/// Calls `scenario(effort)` with more and more effort, until it returns that its hold stood. If the
/// hold never stands, the backend orders the work by blocking, which is allowed.
void repeat_until_held(const std::function<bool(int)>& scenario);

/// A stream that waits for nothing, whose progress shows that the device has had time.
class Witness {
 public:
  explicit Witness(const Device& device);

  /// Returns after several transfers. By then any stream that is free to run has had its chance.
  void let_free_streams_run() const;

 private:
  Buffer from_;
  Buffer to_;
  Stream stream_;
};

}  // namespace tbuf::conformance
