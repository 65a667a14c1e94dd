#include "core/stream/work.h"

#include <pthread.h>

#include <thread>

#include "core/base/text.h"

namespace tbuf::detail {
namespace {

std::atomic<unsigned> process_generation{1};

}  // namespace

std::uint64_t Clock::at(std::uint64_t queue) const {
  for (const auto& [id, sequence] : entries_) {
    if (id == queue) return sequence;
  }
  return 0;
}

void Clock::advance(std::uint64_t queue, std::uint64_t sequence) {
  for (auto& [id, known] : entries_) {
    if (id != queue) continue;
    known = std::max(known, sequence);
    return;
  }
  entries_.emplace_back(queue, sequence);
}

void Clock::merge(const Clock& other) {
  for (const auto& [queue, sequence] : other.entries_) advance(queue, sequence);
}

void Progress::finish(std::uint64_t sequence) {
  const std::scoped_lock lock(mutex);
  finished = sequence;
  changed.notify_all();
}

void Progress::note_thread() {
  static std::once_flag once;
  std::call_once(once, [] { pthread_atfork(nullptr, nullptr, [] { ++process_generation; }); });
  generation_ = process_generation.load();
}

bool Progress::is_orphaned() const { return generation_ != 0 && generation_ != process_generation; }

void Progress::require_thread() const {
  if (!is_orphaned()) return;
  fail(ErrorCode::unavailable,
       "a stream or runner that queued work before fork() stays with the parent; create a new one");
}

Work::~Work() {
  if (event_device_) event_device_->backend().release_event(event_device_->handle(), event_);
}

void Work::record_event(const DeviceRef& device, const NativeStream& stream) {
  device->call<&tbuf_backend::record_event>(nullptr, stream.handle(), &event_);
  event_device_ = device;
}

bool Work::precede(const NativeStream& stream) {
  if (!on_vendor_stream) return false;
  wait_for_progress(no_deadline);
  if (!event_device_ || &event_device_->backend() != &stream.device().backend()) return false;
  stream.device().call<&tbuf_backend::wait_event>(nullptr, stream.handle(), event_);
  return true;
}

bool Work::wait(Deadline deadline) noexcept {
  try {
    return wait_or_throw(deadline);
  } catch (...) {
    return true;
  }
}

bool Work::wait_or_throw(Deadline deadline) {
  try {
    return wait_for_progress(deadline) && (!event_device_ || wait_for_event(deadline));
  } catch (...) {
    fail(std::current_exception());
    // Its memory is released next, so the work must end if the device still can end it.
    if (event_device_) {
      tbuf_error ignored;
      plugin::guard(&ignored, [this] { return wait_for_event(no_deadline); });
    }
    throw;
  }
}

bool Work::wait_for_progress(Deadline deadline) {
  Progress& progress = *progress_;
  std::unique_lock lock(progress.mutex);
  const auto is_finished = [&] { return progress.finished >= sequence_; };
  if (is_finished()) return true;
  progress.require_thread();
  progress.wanted = std::max(progress.wanted, sequence_);
  progress.changed.notify_all();
  if (deadline == without_waiting) return false;
  if (deadline != no_deadline) return progress.changed.wait_until(lock, deadline, is_finished);
  progress.changed.wait(lock, is_finished);
  return true;
}

bool Work::wait_for_event(Deadline deadline) {
  if (deadline == no_deadline) {
    event_device_->call<&tbuf_backend::wait_event>(nullptr, nullptr, event_);
    return true;
  }
  // Vendors' events have no timed wait.
  for (std::int32_t complete = 0;; std::this_thread::sleep_for(std::chrono::microseconds(50))) {
    event_device_->call<&tbuf_backend::query_event>(nullptr, event_, &complete);
    if (complete != 0) return true;
    if (std::chrono::steady_clock::now() >= deadline) return false;
  }
}

void Work::fail(std::exception_ptr error) noexcept {
  const std::scoped_lock lock(progress_->mutex);
  if (!error_) error_ = std::move(error);
  has_failed_ = true;
}

std::exception_ptr Work::error() const {
  const std::scoped_lock lock(progress_->mutex);
  return error_;
}

}  // namespace tbuf::detail
