#include "backends/vulkan/queue.h"

#include <algorithm>
#include <chrono>
#include <utility>

namespace tbuf::vulkan {
namespace {

/// How long a batch stays open for more commands, which is about what submitting it costs.
constexpr std::chrono::microseconds linger(100);

/// While commands keep coming, it stays open for up to this many times as long.
constexpr int max_lingers = 5;

/// With this many batches submitted the GPU will not run dry, so the open one may go on growing.
constexpr Ticket batches_in_flight = 2;

}  // namespace

void Queue::Recording::prepare(std::initializer_list<Touch> touches) {
  if (queue_.hazards_.add(touches)) queue_.api_.barrier(commands());
  for (const Touch& touch : touches) {
    if (touch.writes && touch.has_aliases) queue_.last_aliased_write_ = ticket();
  }
}

void Queue::Recording::on_completion(std::function<void()> deliver) {
  queue_.open_->deliveries.push_back(std::move(deliver));
  queue_.last_delivery_ = ticket();
}

Queue::Queue(const Api& api) : api_(api), timeline_(api), pool_(api) {
  const VkSemaphoreTypeCreateInfo type{.sType = VK_STRUCTURE_TYPE_SEMAPHORE_TYPE_CREATE_INFO,
                                       .semaphoreType = VK_SEMAPHORE_TYPE_TIMELINE};
  timeline_.create(api.vkCreateSemaphore,
                   VkSemaphoreCreateInfo{VK_STRUCTURE_TYPE_SEMAPHORE_CREATE_INFO, &type},
                   "vkCreateSemaphore");
  pool_.create(api.vkCreateCommandPool,
               VkCommandPoolCreateInfo{.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                       .flags = VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT,
                                       .queueFamilyIndex = api.queue_family},
               "vkCreateCommandPool");
  submitter_ = std::thread([this] { submit_when_due(); });
}

Queue::~Queue() { stop("it is closed"); }

void Queue::stop(const char* reason) noexcept {
  tbuf_error ignored;
  plugin::guard(&ignored, [&] { drain(); });
  {
    const Lock lock(mutex_);
    if (std::exchange(is_stopping_, true)) return;
    if (!is_lost_.exchange(true)) loss_ = reason;
  }
  wake_.notify_one();
  submitter_.join();
}

// ---- Recording ----

Queue::Recording Queue::record(std::initializer_list<Touch> touches) {
  if (std::ranges::any_of(touches, &Touch::has_aliases)) wait(last_delivery_);
  Lock lock(mutex_);
  open_batch();
  Recording recording(*this, std::move(lock));
  recording.prepare(touches);
  return recording;
}

void Queue::open_batch() {
  require_alive();
  if (open_) return;
  if (spare_commands_.empty()) {
    const VkCommandBufferAllocateInfo one{.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
                                          .commandPool = pool_.get(),
                                          .commandBufferCount = 1};
    VkCommandBuffer commands = VK_NULL_HANDLE;
    TBUF_VK(api_, vkAllocateCommandBuffers, &one, &commands);
    spare_commands_.push_back(commands);
  }
  const VkCommandBufferBeginInfo once{.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO,
                                      .flags = VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT};
  check(api_.vkBeginCommandBuffer(spare_commands_.back(), &once), "vkBeginCommandBuffer");
  open_ = Batch{spare_commands_.back(), ++latest_};
  spare_commands_.pop_back();
  hazards_.clear();
  api_.barrier(open_->commands);
}

void Queue::keep(std::shared_ptr<void> object) {
  const Lock lock(mutex_);
  if (open_) {
    open_->kept.push_back(std::move(object));
  } else if (!submitted_.empty()) {
    submitted_.back().kept.push_back(std::move(object));
  }
}

// ---- Submitting ----

VkResult Queue::submit_to_driver(const VkSubmitInfo& batch, VkFence fence) const {
  if (api_.lock_queue != nullptr) api_.lock_queue(api_.queue_lock);
  const VkResult result = api_.vkQueueSubmit(api_.queue, 1, &batch, fence);
  if (api_.unlock_queue != nullptr) api_.unlock_queue(api_.queue_lock);
  return result;
}

void Queue::submit_open_batch() {
  require_alive();
  if (!open_) return;
  const Batch& batch = submitted_.emplace_back(std::move(*open_));
  open_.reset();
  // The host, and what the program submits next, must see the batch's writes.
  api_.barrier(batch.commands, /*reaches_the_host=*/true);
  check_or_lose(api_.vkEndCommandBuffer(batch.commands), "vkEndCommandBuffer");
  const VkTimelineSemaphoreSubmitInfo value{
      .sType = VK_STRUCTURE_TYPE_TIMELINE_SEMAPHORE_SUBMIT_INFO,
      .signalSemaphoreValueCount = 1,
      .pSignalSemaphoreValues = &batch.ticket};
  const VkSubmitInfo info{.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                          .pNext = &value,
                          .commandBufferCount = 1,
                          .pCommandBuffers = &batch.commands,
                          .signalSemaphoreCount = 1,
                          .pSignalSemaphores = &timeline_.get()};
  check_or_lose(submit_to_driver(info, VK_NULL_HANDLE), "vkQueueSubmit");
  last_submitted_ = batch.ticket;
}

void Queue::submit(const VkSubmitInfo& batch, VkFence fence, const Touch& touch) {
  if (touch.has_aliases) wait(last_delivery_);
  Lock lock(mutex_);
  submit_open_batch();
  check_or_lose(submit_to_driver(batch, fence), "vkQueueSubmit");
  open_batch();  // Its ticket covers the program's batch.
  Recording(*this, std::move(lock)).prepare({touch});
}

void Queue::flush() {
  const Lock lock(mutex_);
  submit_open_batch();
}

Ticket Queue::mark() {
  Lock lock(mutex_);
  require_alive();
  const Ticket ticket = latest_;
  ++marks_;
  if (open_ && std::exchange(due_, ticket) != ticket) {
    lock.unlock();
    wake_.notify_one();
  }
  return ticket;
}

void Queue::submit_when_due() noexcept {
  tbuf_error ignored;  // The next call finds the queue lost.
  plugin::guard(&ignored, [&] {
    for (Lock lock(mutex_);;) {
      wake_.wait(lock, [&] { return is_stopping_ || due_ > last_submitted_; });
      if (is_stopping_) return;
      const Ticket ticket = due_;
      lock.unlock();
      for (int count = 0; count < max_lingers && ticket > last_submitted_; ++count) {
        const std::uint64_t marks_before = marks_;
        std::this_thread::sleep_for(linger);
        if (marks_ == marks_before) break;
      }
      if (ticket > last_submitted_) wait(ticket - std::min(ticket, batches_in_flight));
      lock.lock();
      if (ticket > last_submitted_) submit_open_batch();
    }
  });
}

// ---- Completion ----

void Queue::wait(Ticket ticket) {
  if (ticket <= completed_) return;
  Lock lock(mutex_);
  if (ticket > last_submitted_) submit_open_batch();
  require_alive();
  lock.unlock();
  const VkSemaphoreWaitInfo info{.sType = VK_STRUCTURE_TYPE_SEMAPHORE_WAIT_INFO,
                                 .semaphoreCount = 1,
                                 .pSemaphores = &timeline_.get(),
                                 .pValues = &ticket};
  const VkResult result = api_.vkWaitSemaphores(api_.device, &info, UINT64_MAX);
  lock.lock();
  check_or_lose(result, "vkWaitSemaphores");
  retire(ticket);
}

bool Queue::is_complete(Ticket ticket) {
  if (ticket <= completed_) return true;
  if (ticket > last_submitted_ && !is_lost_) return false;
  const Lock lock(mutex_);
  require_alive();
  Ticket reached = 0;
  check_or_lose(api_.vkGetSemaphoreCounterValue(api_.device, timeline_.get(), &reached),
                "vkGetSemaphoreCounterValue");
  retire(reached);
  return ticket <= reached;
}

void Queue::retire(Ticket reached) {
  require_alive();
  while (!submitted_.empty() && submitted_.front().ticket <= reached) {
    spare_commands_.push_back(submitted_.front().commands);
    const Batch batch = std::move(submitted_.front());
    submitted_.pop_front();
    try {
      for (const auto& deliver : batch.deliveries) deliver();
    } catch (const Error& error) {
      lose(error.what());
    }
    completed_ = batch.ticket;
  }
}

void Queue::check_or_lose(VkResult result, const char* call) {
  if (result != VK_SUCCESS) lose(plugin::concat(call, " failed with ", to_string(result)));
}

void Queue::lose(std::string reason) {
  if (!is_lost_.exchange(true)) {
    loss_ = std::move(reason);
    // Whoever gets the error frees the memory of the work.
    if (api_.lock_queue != nullptr) api_.lock_queue(api_.queue_lock);
    api_.vkQueueWaitIdle(api_.queue);
    if (api_.unlock_queue != nullptr) api_.unlock_queue(api_.queue_lock);
    open_.reset();
    submitted_.clear();
  }
  require_alive();
}

void Queue::require_alive() const {
  if (is_lost_) throw plugin::DeviceLost("the device was lost: " + loss_);
}

}  // namespace tbuf::vulkan
