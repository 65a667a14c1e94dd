#pragma once

#include <tbuf/tbuf.h>

#include <chrono>
#include <condition_variable>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>

namespace cameras {

using Clock = std::chrono::steady_clock;

/// A small event loop. The streams' threads tell it when events complete, and the thread in `run`
/// takes the next steps, so the rest of the program needs no lock.
class Completions {
 public:
  /// Its argument is the time at which the event completed.
  using Step = std::function<void(Clock::time_point)>;

  void after(const tbuf::Event& event, const Step& step) {
    event.on_complete([inbox = inbox_, step](const std::exception_ptr& error) {
      const std::scoped_lock lock(inbox->mutex);
      inbox->completed.push_back({step, Clock::now(), error});
      inbox->has_news.notify_one();
    });
    ++awaited_;
  }

  /// Takes steps until none is awaited. Throws the first error of queued work.
  void run() {
    for (; awaited_ > 0; --awaited_) {
      const auto [step, time, error] = take();
      if (error) std::rethrow_exception(error);
      step(time);
    }
  }

 private:
  struct Completion {
    Step step;
    Clock::time_point time;
    std::exception_ptr error;
  };

  struct Inbox {
    std::mutex mutex;
    std::condition_variable has_news;
    std::deque<Completion> completed;
  };

  Completion take() {
    std::unique_lock lock(inbox_->mutex);
    inbox_->has_news.wait(lock, [&] { return !inbox_->completed.empty(); });
    Completion first = std::move(inbox_->completed.front());
    inbox_->completed.pop_front();
    return first;
  }

  // The callbacks share it, because after an error they may outlive this object.
  std::shared_ptr<Inbox> inbox_ = std::make_shared<Inbox>();
  int awaited_ = 0;
};

}  // namespace cameras
