#include "core/stream/worker.h"

#include "core/base/text.h"
#include "core/diagnostics/race_checker.h"
#include "core/stream/dependency_tracker.h"

namespace tbuf::detail {

Worker::Worker(std::shared_ptr<Progress> progress, std::chrono::microseconds delay)
    : inbox_(std::make_shared<Inbox>(Inbox{std::move(progress)})), delay_(delay) {
  inbox_->progress->note_thread();
  try {
    thread_ = std::thread([inbox = inbox_] { serve(*inbox); });
  } catch (const std::system_error& error) {
    fail(ErrorCode::out_of_memory, "cannot start a stream's thread: ", error.what());
  }
}

Worker::~Worker() {
  if (inbox_->progress->is_orphaned()) {
    new (&thread_) std::thread;  // The parent's can be neither joined nor detached.
    return;
  }
  {
    const std::scoped_lock lock(inbox_->progress->mutex);
    inbox_->closing = true;
    inbox_->progress->changed.notify_all();
  }
  // A release callback may hold a stream's last handle.
  is_this_thread() ? thread_.detach() : thread_.join();
}

void Worker::push(WorkRef work, std::function<void()> body) {
  const std::scoped_lock lock(inbox_->progress->mutex);
  inbox_->tasks.push_back(
      {std::move(work), std::move(body), std::chrono::steady_clock::now() + delay_});
  inbox_->progress->changed.notify_all();
}

std::optional<Worker::Task> Worker::next(Inbox& inbox) {
  Progress& progress = *inbox.progress;
  std::unique_lock lock(progress.mutex);
  progress.changed.wait(lock, [&] { return inbox.closing || !inbox.tasks.empty(); });
  if (inbox.tasks.empty()) return std::nullopt;
  Task task = std::move(inbox.tasks.front());
  inbox.tasks.pop_front();
  if (task.due > std::chrono::steady_clock::now()) {
    progress.changed.wait_until(
        lock, task.due, [&] { return inbox.closing || progress.wanted >= task.work->sequence(); });
  }
  return task;
}

void Worker::serve(Inbox& inbox) {
  while (std::optional<Task> task = next(inbox)) {
    Work& work = *task->work;
    try {
      task->body();
      hazards::check_host_memory(work);
    } catch (...) {
      work.fail(std::current_exception());
      timeline::spread_failures();
    }
    // In this order, whoever waits for the work finds its memory already released.
    task->body = nullptr;
    timeline::complete(work);
    inbox.progress->finish(work.sequence());
  }
}

}  // namespace tbuf::detail
