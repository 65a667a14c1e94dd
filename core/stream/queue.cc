#include "core/stream/queue.h"

#include <algorithm>

#include "tbuf/abi/failure.h"

namespace tbuf::detail {
namespace {

// Past this much unfinished work, queueing more waits for the oldest.
constexpr std::size_t max_in_flight = 1024;

std::uint64_t next_queue_id() {
  static std::atomic<std::uint64_t> count{0};
  return ++count;
}

/// Has the context wait for the dependencies. Throws if it cannot, or if what feeds the work
/// failed.
void take_turn(const Work& work, const std::vector<WorkRef>& dependencies,
               const ExecutionContext& context) {
  for (const WorkRef& earlier : dependencies) {
    if (!context.stream || !earlier->precede(*context.stream)) earlier->wait_or_throw();
    if (earlier->has_failed()) timeline::spread_failures();
  }
  if (work.has_failed()) std::rethrow_exception(work.error());
}

void retire(Work& work) {
  work.wait();
  timeline::observe(work);
  const auto error = timeline::defer_errors([&](const Work& other) { return &other == &work; });
  Progress& progress = work.progress();
  const std::scoped_lock lock(progress.mutex);
  if (!progress.backlog) progress.backlog = error;
}

void drain_quietly(const NativeStream& stream) noexcept {
  tbuf_error ignored;
  plugin::guard(&ignored, [&] { stream.synchronize(); });
}

}  // namespace

Queue::Queue(DeviceRef device, std::shared_ptr<NativeStream> native)
    : id_(next_queue_id()), device_(std::move(device)), native_(std::move(native)) {}

Queue::~Queue() {
  if (in_flight_.empty() || (worker_ && worker_->is_this_thread())) return;
  in_flight_.back()->wait();
  timeline::observe(*in_flight_.back());
  timeline::defer_errors([&](const Work& work) { return work.queue() == id_; });
}

WorkRef Queue::submit(std::string label, std::vector<Use> uses, Body body,
                      std::vector<WorkRef> dependencies) {
  progress_->require_thread();
  std::unique_lock lock(mutex_);
  make_room(lock);
  if (!native_ && !worker_) {
    worker_.emplace(progress_, std::chrono::microseconds(device_->info().queue_delay_us));
  }

  Clock clock = clock_;
  for (const WorkRef& earlier : dependencies) clock.merge(earlier->clock());
  if (!dependencies.empty()) timeline::prune(clock);
  clock.advance(id_, sequence_ + 1);
  auto work = std::make_shared<Work>(id_, sequence_ + 1, clock, progress_);
  work->label = std::move(label);
  work->uses = std::move(uses);
  work->on_vendor_stream = native_ != nullptr;
  work->checked = device_->checks_order() || std::ranges::any_of(work->uses, [](const Use& use) {
                    return use.memory->device()->checks_order();
                  });

  timeline::admit(work);
  ++sequence_;
  if (native_) {
    run_on_vendor_stream(work, body, dependencies);
  } else {
    worker_->push(work, [&self = *work, first = std::move(dependencies), body = std::move(body)] {
      const ExecutionContext context{.device_side = true};
      take_turn(self, first, context);
      body(context);
    });
  }
  clock_ = std::move(clock);
  in_flight_.push_back(work);
  return work;
}

void Queue::run_on_vendor_stream(const WorkRef& work, const Body& body,
                                 const std::vector<WorkRef>& dependencies) {
  try {
    const ExecutionContext context{.device_side = true, .stream = native_};
    take_turn(*work, dependencies, context);
    body(context);
    work->record_event(device_, *native_);
  } catch (...) {
    // Some steps may be queued already, and their memory must outlive them.
    drain_quietly(*native_);
    timeline::withdraw(*work);
    timeline::take_error([&](const Work& other) { return other.error() == work->error(); });
    progress_->finish(work->sequence());
    throw;
  }
  progress_->finish(work->sequence());
}

void Queue::make_room(std::unique_lock<std::recursive_mutex>& lock) {
  while (!in_flight_.empty()) {
    const WorkRef oldest = in_flight_.front();
    if (native_ && oldest->tracked && oldest->wait(without_waiting)) timeline::complete(*oldest);
    if (oldest->tracked) {
      // The oldest may end in a release callback that queues more, which must not wait for it.
      if (in_flight_.size() < max_in_flight || (worker_ && worker_->is_this_thread())) return;
      lock.unlock();
      retire(*oldest);
      lock.lock();
    }
    if (!in_flight_.empty() && in_flight_.front() == oldest) in_flight_.pop_front();
  }
}

WorkRef Queue::mark() {
  const std::scoped_lock lock(mutex_);
  auto point = std::make_shared<Work>(id_, sequence_, clock_, progress_);
  point->on_vendor_stream = native_ != nullptr;
  try {
    if (native_) point->record_event(device_, *native_);
  } catch (...) {
    // A caller whose wait throws may free the host memory that its copies use.
    drain_quietly(*native_);
    throw;
  }
  return point;
}

MemoryRef Queue::allocate(const TensorDesc& desc) {
  const auto allocate_anew = [&] {
    return Memory::allocate(device_, desc.get_name().c_str(), desc.get_storage_size(),
                            MemoryKind::device, native_);
  };
  if (native_ || !device_->pool().is_enabled()) return allocate_anew();

  const std::scoped_lock lock(mutex_);
  MemoryRef memory = reclaim(desc);
  if (!memory) memory = allocate_anew();
  MemoryRef leased(memory.get(), [memory](Memory*) mutable { memory.reset(); });
  if (leases_.size() == max_in_flight) leases_.erase(leases_.begin());
  leases_.push_back({memory, leased});
  return leased;
}

MemoryRef Queue::reclaim(const TensorDesc& desc) {
  std::erase_if(leases_, [](const Lease& lease) { return lease.memory.expired(); });
  const std::uint64_t size = Pool::size_class(desc.get_storage_size());
  for (auto lease = leases_.begin(); lease != leases_.end(); ++lease) {
    MemoryRef memory = lease->holders.expired() ? lease->memory.lock() : nullptr;
    if (!memory || memory->record().size != size) continue;
    const Use whole({memory.get(), 0, size, "", 0, TBUF_SPAN_WRITE}, desc);
    if (!timeline::dependencies({whole}, id_).empty()) continue;
    leases_.erase(lease);
    return memory;
  }
  return nullptr;
}

void conclude(const Work& point) {
  timeline::observe(point);
  std::exception_ptr error =
      timeline::take_error([&](const Work& work) { return point.follows(work); });
  if (!error) error = point.error();
  {
    Progress& progress = point.progress();
    const std::scoped_lock lock(progress.mutex);
    if (progress.backlog) error = std::exchange(progress.backlog, nullptr);
  }
  if (error) std::rethrow_exception(error);
}

}  // namespace tbuf::detail
