#include "core/base/task_thread.h"

#include <deque>
#include <system_error>
#include <thread>

#include "core/base/cancellation.h"
#include "core/base/condition.h"
#include "core/base/text.h"

namespace tbuf::detail {
namespace {

thread_local const void* own_state = nullptr;

}  // namespace

struct TaskThread::State {
  void serve() {
    own_state = this;
    pthread_setname_np(pthread_self(), name);
    for (std::unique_lock lock(mutex); !tasks.empty() || !is_stopped;) {
      if (tasks.empty()) {
        changed.wait(lock);
        continue;
      }
      Task task = std::move(tasks.front());
      tasks.pop_front();
      lock.unlock();
      task();
      task = nullptr;
      lock.lock();
    }
  }

  const char* name;
  std::mutex mutex{};
  Condition changed{};
  std::deque<Task> tasks{};
  bool is_stopped = false;
  // A forked child can neither join nor detach it, and leaves the whole state alone.
  std::thread thread{};
};

TaskThread::TaskThread(const char* name) : state_(new State{name}) {}

bool TaskThread::is_current() { return own_state != nullptr; }
bool TaskThread::runs_this_thread() const { return own_state == state_.get(); }

void TaskThread::start() {
  const std::scoped_lock lock(state_->mutex);
  if (state_->is_stopped || state_->thread.joinable()) return;
  try {
    state_->thread = std::thread([state = state_] { state->serve(); });
  } catch (const std::system_error& error) {
    fail(ErrorCode::out_of_memory, "cannot start a stream's thread: ", error.what());
  }
}

bool TaskThread::post(Task&& task) {
  const std::scoped_lock lock(state_->mutex);
  if (state_->is_stopped) return false;
  state_->tasks.push_back(std::move(task));
  state_->changed.notify_all();
  return true;
}

void TaskThread::stop() {
  std::unique_lock lock(state_->mutex);
  state_->is_stopped = true;
  state_->changed.notify_all();
  std::thread thread = std::move(state_->thread);
  lock.unlock();
  const NoCancellation no_cancellation;
  if (thread.joinable()) is_current() ? thread.detach() : thread.join();
}

}  // namespace tbuf::detail
