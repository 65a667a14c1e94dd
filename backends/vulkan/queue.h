#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <functional>
#include <initializer_list>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "backends/vulkan/api.h"
#include "backends/vulkan/hazards.h"

namespace tbuf::vulkan {

/// A value of the queue's timeline semaphore. It stands for a batch, and for all before it.
using Ticket = std::uint64_t;

/// A device's one order of work, which all its streams share. Thread-safe.
///
/// A submission costs as much as dozens of commands, so commands gather in an open batch. A wait
/// submits it at once, and otherwise a thread does so shortly after `mark`.
///
/// If a submission, a wait or a delivery fails, work that was accepted is gone. The queue is then
/// idle and lost, and every call that needs it throws `DeviceLost`.
class Queue {
 public:
  /// The open batch, which its holder has to itself.
  class Recording {
   public:
    VkCommandBuffer commands() const { return queue_.open_->commands; }
    Ticket ticket() const { return queue_.open_->ticket; }

    /// Puts a barrier before the next command, if what it touches needs one.
    void prepare(std::initializer_list<Touch> touches);

    /// Has `deliver` move a result to host memory before anyone sees the batch complete.
    void on_completion(std::function<void()> deliver);

   private:
    friend Queue;
    Recording(Queue& queue, std::unique_lock<std::mutex> lock)
        : queue_(queue), lock_(std::move(lock)) {}

    Queue& queue_;
    std::unique_lock<std::mutex> lock_;
  };

  explicit Queue(const Api& api);
  ~Queue();

  /// Begins a command that touches these. If one has aliases, it first waits for the deliveries.
  Recording record(std::initializer_list<Touch> touches);

  /// Submits the program's own batch in its turn.
  void submit(const VkSubmitInfo& batch, VkFence fence, const Touch& touch);

  /// Returns a ticket for all the work so far, and sees to it that this will run.
  Ticket mark();
  /// Submits the open batch now.
  void flush();
  void wait(Ticket ticket);
  void drain() { wait(latest_); }
  bool is_complete(Ticket ticket);

  /// The last batch that writes memory with aliases.
  Ticket last_aliased_write() const { return last_aliased_write_; }
  /// Every ticket up to this one is known to be complete.
  Ticket completed() const { return completed_; }

  bool is_lost() const { return is_lost_; }

  /// Holds `object` until all the work so far is complete.
  void keep(std::shared_ptr<void> object);

  /// Finishes the work and ends the thread. The queue is then lost, for that reason.
  void stop(const char* reason) noexcept;

 private:
  using Lock = std::unique_lock<std::mutex>;

  struct Batch {
    VkCommandBuffer commands;
    Ticket ticket;
    std::vector<std::function<void()>> deliveries{};
    std::vector<std::shared_ptr<void>> kept{};
  };

  // These need the lock.
  void open_batch();
  void submit_open_batch();
  void retire(Ticket reached);
  void check_or_lose(VkResult result, const char* call);
  void lose(std::string reason);
  void require_alive() const;

  VkResult submit_to_driver(const VkSubmitInfo& batch, VkFence fence) const;
  void submit_when_due() noexcept;

  const Api& api_;
  Owned<VkSemaphore, &Api::vkDestroySemaphore> timeline_;
  Owned<VkCommandPool, &Api::vkDestroyCommandPool> pool_;

  std::mutex mutex_;
  std::optional<Batch> open_;
  Hazards hazards_;  // Of the open batch.
  std::deque<Batch> submitted_;
  std::vector<VkCommandBuffer> spare_commands_;
  std::string loss_;  // Why the queue is lost, or empty.
  Ticket due_ = 0;    // The thread is to submit the batches up to this one.
  bool is_stopping_ = false;

  // These change under the lock, and may be read without it.
  std::atomic<Ticket> latest_{0};
  std::atomic<Ticket> last_submitted_{0};
  std::atomic<Ticket> completed_{0};
  std::atomic<Ticket> last_delivery_{0};
  std::atomic<Ticket> last_aliased_write_{0};
  std::atomic<std::uint64_t> marks_{0};
  std::atomic<bool> is_lost_{false};

  std::condition_variable wake_;
  std::thread submitter_;
};

}  // namespace tbuf::vulkan
