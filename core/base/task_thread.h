#pragma once

#include <functional>
#include <memory>

namespace tbuf::detail {

/// A thread that runs tasks one after another, and starts when it is first needed. Thread-safe.
class TaskThread {
 public:
  /// A task must not throw.
  using Task = std::function<void()>;

  /// `name` is what a debugger shows, and must live for ever.
  explicit TaskThread(const char* name);

  /// Whether the caller is running on any TaskThread.
  static bool is_current();
  /// Whether the caller is running on this one.
  bool runs_this_thread() const;

  /// Makes sure that the thread runs. Throws `out_of_memory` if the system refuses another.
  void start();

  /// Adds a task for the thread, which must have been started. It returns false, and leaves the
  /// task with the caller, if the thread has been stopped.
  bool post(Task&& task);

  /// Has the thread end after its last task. This waits for that, unless the caller is a task
  /// itself: two threads that stop each other would wait for ever.
  void stop();

 private:
  struct State;

  std::shared_ptr<State> state_;  // The thread shares it, and may outlive this object.
};

}  // namespace tbuf::detail
