// A simulated device's processor: a thread that runs its streams' work as soon as it can.
#pragma once

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>

namespace tbuf::conformance {

/// It takes one piece from each stream in turn, as a GPU's front end does.
class Engine {
 public:
  using Work = std::function<void()>;
  /// It is called under the lock that all engines share.
  using Condition = std::function<bool()>;

  struct Queue {
    struct Piece {
      Condition is_ready;
      Work work;
    };
    std::deque<Piece> pending;
    std::uint64_t finished = 0;
    bool is_running = true;  ///< If not, it waits for something to submit its work.
  };
  using QueueRef = std::shared_ptr<Queue>;

  Engine() : thread_([this] { run(); }) {}
  ~Engine() {
    change([&] { is_closing_ = true; });
    thread_.join();
  }

  /// Calls `body` under the lock, and then has every waiter look again.
  template <class Body>
  static auto change(Body body) -> decltype(body()) {
    const std::scoped_lock lock(mutex);
    changed.notify_all();
    return body();
  }

  static void await(const Condition& holds) {
    std::unique_lock lock(mutex);
    changed.wait(lock, holds);
  }

  void push(const QueueRef& queue, Queue::Piece piece) {
    change([&] {
      if (queue->pending.empty()) busy_.push_back(queue);
      queue->pending.push_back(std::move(piece));
    });
  }

 private:
  static bool can_run(const QueueRef& queue) {
    const Condition& is_ready = queue->pending.front().is_ready;
    return queue->is_running && (!is_ready || is_ready());
  }

  void run() {
    std::unique_lock lock(mutex);
    while (!is_closing_) {
      const auto next = std::ranges::find_if(busy_, can_run);
      if (next == busy_.end()) {
        changed.wait(lock);
        continue;
      }
      const QueueRef queue = std::move(*next);
      busy_.erase(next);
      const Work work = std::move(queue->pending.front().work);
      lock.unlock();
      if (work) work();
      lock.lock();
      queue->pending.pop_front();
      ++queue->finished;
      if (!queue->pending.empty()) busy_.push_back(queue);
      changed.notify_all();
    }
  }

  static inline std::mutex mutex;
  static inline std::condition_variable changed;

  std::deque<QueueRef> busy_;  // The one that has waited longest comes first.
  bool is_closing_ = false;
  std::thread thread_;
};

}  // namespace tbuf::conformance
