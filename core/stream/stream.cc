#include "tbuf/device/stream.h"

#include "core/base/text.h"
#include "core/stream/queue.h"

namespace tbuf {
namespace {

using detail::Internals;

std::shared_ptr<detail::Queue> make_queue(const Device& device, const std::uint64_t* adopted) {
  const detail::DeviceRef& state = Internals::of(device);
  std::shared_ptr<detail::NativeStream> native;
  if (state->backend().open_stream != nullptr) {
    native = std::make_shared<detail::NativeStream>(state, adopted);
  } else if (adopted != nullptr) {
    fail(ErrorCode::unsupported, device.uri(), " has no streams of its own to adopt");
  }
  return std::make_shared<detail::Queue>(state, std::move(native));
}

}  // namespace

bool Event::is_complete() const {
  if (!work_->wait(detail::without_waiting)) return false;
  detail::conclude(*work_);
  return true;
}

void Event::synchronize() const {
  work_->wait();
  detail::conclude(*work_);
}

Stream::Stream(const Device& device) : Stream(make_queue(device, nullptr)) {}

Stream Stream::adopt(const Device& device, std::uintptr_t native_handle) {
  const std::uint64_t handle = native_handle;
  return Stream(make_queue(device, &handle));
}

Device Stream::device() const { return Internals::handle(queue_->device()); }

std::uintptr_t Stream::native_handle() const {
  return queue_->native() ? queue_->native()->vendor_handle() : 0;
}

Event Stream::record() const { return Internals::handle(queue_->mark()); }

void Stream::wait(const Event& event) const {
  queue_->submit("a wait", {}, [](const detail::ExecutionContext&) {}, {Internals::of(event)});
}

void Stream::synchronize() const { record().synchronize(); }

}  // namespace tbuf
