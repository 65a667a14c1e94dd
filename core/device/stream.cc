#include "tbuf/device/stream.h"

#include "core/base/text.h"
#include "core/stream/completion.h"
#include "core/stream/queue.h"

namespace tbuf {
namespace {

using detail::Internals;

std::shared_ptr<detail::Queue> make_queue(const Device& device, const std::uint64_t* adopted,
                                          std::string_view name) {
  static std::atomic<std::uint64_t> unnamed_count{0};
  const detail::DeviceRef& state = Internals::of(device);
  std::unique_ptr<detail::VendorStream> vendor;
  if (state->has_streams()) {
    vendor = std::make_unique<detail::VendorStream>(state, adopted);
  } else if (adopted != nullptr) {
    fail(ErrorCode::unsupported, device.uri(), " has no streams of its own to adopt");
  }
  const std::string called = name.empty() ? concat(++unnamed_count) : quote(name);
  return std::make_shared<detail::Queue>(state, "stream " + called, std::move(vendor));
}

bool wait_and_report(const detail::WorkRef& work, detail::Deadline deadline) {
  if (!detail::wait_on_host(work, deadline)) return false;
  if (const std::exception_ptr error = detail::take_outcome(work)) std::rethrow_exception(error);
  return true;
}

}  // namespace

bool Event::is_complete() const { return wait_and_report(work_, detail::without_waiting); }
void Event::synchronize() const { wait_and_report(work_, detail::no_deadline); }

bool Event::wait_for(std::chrono::nanoseconds timeout) const {
  return wait_and_report(work_, detail::deadline_after(timeout));
}

void Event::on_complete(Callback callback) const {
  if (!callback) fail(ErrorCode::invalid_argument, "the callback for ", work_->label, " is empty");
  detail::call_when_finished(work_, std::move(callback));
}

int Event::descriptor() const { return detail::open_descriptor(work_); }

Stream::Stream(const Device& device) : Stream(device, {}) {}

Stream::Stream(const Device& device, std::string_view name)
    : Stream(make_queue(device, nullptr, name)) {}

Stream Stream::adopt(const Device& device, std::uintptr_t native_handle) {
  const std::uint64_t handle = native_handle;
  return Stream(make_queue(device, &handle, concat(Hex{handle})));
}

Device Stream::device() const { return Internals::handle(queue_->device()); }
std::uintptr_t Stream::native_handle() const { return queue_->share_vendor_handle(); }
Event Stream::record() const { return Internals::handle(queue_->mark()); }

void Stream::wait(const Event& event) const {
  queue_->submit({.label = "a wait", .dependencies = {Internals::of(event)}});
}

void Stream::synchronize() const { record().synchronize(); }

}  // namespace tbuf
