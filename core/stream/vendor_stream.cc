#include "core/stream/vendor_stream.h"

#include <algorithm>

namespace tbuf::detail {
namespace {

/// How many holds keep vendors' streams waiting for the host.
std::atomic<std::size_t> hold_count{0};

}  // namespace

VendorStream::VendorStream(const DeviceRef& device, const std::uint64_t* adopted)
    : device_(device),
      native_(std::make_shared<NativeStream>(device, adopted)),
      is_shared_(adopted != nullptr) {}

bool VendorStream::understands_event_of(const Work& earlier) const {
  return earlier.event && &earlier.event->device().backend() == &device_->backend();
}

// A held stream may hold up any call to its driver, so the work that ends the hold must make none.
// A body might not wait for the hold, so only a plain wait takes one.
bool VendorStream::can_hold_for(const Submission& work, const Work& earlier) const {
  return is_shared_ && device_->backend().hold_stream != nullptr && !work.body &&
         !earlier.involves_a_vendor;
}

bool VendorStream::can_issue_at_once(const Scheduler::Lock& /*lock*/, const Work& work) const {
  return is_shared_ || std::ranges::all_of(work.dependencies, [&](const WorkRef& earlier) {
           return earlier->state >= Work::State::retiring || earlier->stream() == work.stream() ||
                  understands_event_of(*earlier);
         });
}

void VendorStream::wait_for_host_work(Scheduler::Lock& lock, const Submission& work) const {
  for (const WorkRef& earlier : work.dependencies) {
    if (is_shared_ && !understands_event_of(*earlier) && !can_hold_for(work, *earlier)) {
      Scheduler::instance().wait(lock, earlier);
    }
  }
}

void VendorStream::issue(Scheduler::Lock& lock, Work& work) const noexcept {
  std::shared_ptr<VendorEvent> event;
  std::exception_ptr error;
  try {
    for (const WorkRef& earlier : work.dependencies) follow(lock, work, earlier);
    if (hold_count > 0) wait_for_foreign_memory(lock, work);
    error = Scheduler::instance().inherited_error(lock, work);
    lock.unlock();
    if (!error && work.body) work.body({.device_side = true, .stream = native_});
    if (!error) event = std::make_shared<VendorEvent>(device_, *native_);
  } catch (...) {
    if (lock) lock.unlock();
    error = current_error_of(work);
    native_->synchronize_after_error();
  }
  lock.lock();
  work.state = event ? Work::State::issued : Work::State::ended;
  work.event = std::move(event);
  work.error = std::move(error);
  if (!work.error) Scheduler::instance().note_issued(lock, work);
  work.backlog->changed.notify_all();
}

/// Orders the stream behind `earlier`: by its event, by a hold, or by waiting here.
void VendorStream::follow(Scheduler::Lock& lock, const Work& work, const WorkRef& earlier) const {
  if (earlier->is_finished() || earlier->stream() == work.stream()) return;
  if (understands_event_of(*earlier)) {
    std::shared_ptr<VendorEvent> event = earlier->event;
    lock.unlock();
    device_->call<&tbuf_backend::wait_event>(nullptr, native_->handle(), event->handle());
    event.reset();
    lock.lock();
  } else if (!can_hold_for(work, *earlier) || !hold_until(lock, earlier)) {
    Scheduler::instance().wait(lock, earlier);
  }
}

/// Has the stream wait until `earlier` has ended. Returns false if the backend declines.
bool VendorStream::hold_until(Scheduler::Lock& lock, const WorkRef& earlier) const {
  // A wait that takes no time still ends any delay of the work.
  if (Scheduler::instance().wait(lock, earlier, without_waiting)) return true;
  lock.unlock();
  void* hold = nullptr;
  const bool is_held =
      device_->try_call<&tbuf_backend::hold_stream>(nullptr, native_->handle(), &hold);
  lock.lock();
  if (!is_held) return false;
  ++hold_count;
  // The waiting work retires after `earlier`, so the device is still open when this runs.
  const auto release = [&device = *device_, hold] {
    device.release<&tbuf_backend::release_hold>(hold);
    --hold_count;
  };
  if (earlier->state < Work::State::retiring) {
    earlier->on_end.emplace_back(release);
  } else {
    lock.unlock();
    release();
    lock.lock();
  }
  return true;
}

/// A driver may read ordinary host memory as a copy is queued, and so get ahead of a hold.
void VendorStream::wait_for_foreign_memory(Scheduler::Lock& lock, const Work& work) const {
  Scheduler& scheduler = Scheduler::instance();
  for (const Use& use : work.uses) {
    if (&use.memory->device()->backend() == &device_->backend()) continue;
    for (const WorkRef& earlier : scheduler.conflicts(lock, use.footprint)) {
      if (!earlier->involves_a_vendor) scheduler.wait(lock, earlier);
    }
  }
}

}  // namespace tbuf::detail
