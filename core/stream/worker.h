#pragma once

#include <deque>
#include <functional>
#include <thread>

#include "core/stream/work.h"

namespace tbuf::detail {

/// The thread behind a queue that is not a vendor's stream.
class Worker {
 public:
  /// Each work is held back for `delay`, or until something waits for it.
  Worker(std::shared_ptr<Progress> progress, std::chrono::microseconds delay);
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  /// Runs all that is left.
  ~Worker();

  /// What `body` throws becomes the work's error.
  void push(WorkRef work, std::function<void()> body);

  bool is_this_thread() const { return thread_.get_id() == std::this_thread::get_id(); }

 private:
  struct Task {
    WorkRef work;
    std::function<void()> body;
    Deadline due;
  };

  /// Shared with the thread, which may outlive this. Guarded by the progress's mutex.
  struct Inbox {
    std::shared_ptr<Progress> progress;
    std::deque<Task> tasks{};
    bool closing = false;
  };

  static std::optional<Task> next(Inbox& inbox);
  static void serve(Inbox& inbox);

  std::shared_ptr<Inbox> inbox_;
  std::chrono::microseconds delay_;
  std::thread thread_;
};

}  // namespace tbuf::detail
