#pragma once

#include <deque>

#include "core/stream/dependency_tracker.h"
#include "core/stream/worker.h"

namespace tbuf::detail {

/// What a Stream is: work in order, on a vendor's stream or on a thread. Thread-safe.
class Queue {
 public:
  using Body = std::function<void(const ExecutionContext&)>;

  /// With no `native` stream, it runs work on a thread of its own.
  Queue(DeviceRef device, std::shared_ptr<NativeStream> native);
  Queue(const Queue&) = delete;
  Queue& operator=(const Queue&) = delete;
  /// Waits for its work, and leaves errors that nothing asked for with the memory concerned.
  ~Queue();

  std::uint64_t id() const { return id_; }
  const DeviceRef& device() const { return device_; }
  const std::shared_ptr<NativeStream>& native() const { return native_; }

  /// Queues `body`, which may touch only the bytes of `uses`, after `dependencies`. It fails with
  /// any work that feeds it. On a vendor's stream the body runs now, and this throws its error.
  WorkRef submit(std::string label, std::vector<Use> uses, Body body,
                 std::vector<WorkRef> dependencies = {});

  /// The point after all that is queued now.
  WorkRef mark();

  /// Device memory for work on this queue. With a pool, that may be memory which no buffer holds
  /// any more, and which only earlier work of this queue still uses.
  MemoryRef allocate(const TensorDesc& desc);

 private:
  struct Lease {
    std::weak_ptr<Memory> memory;
    std::weak_ptr<Memory> holders;  // Counts buffers and scopes, but not queued work.
  };

  void make_room(std::unique_lock<std::recursive_mutex>& lock);
  void run_on_vendor_stream(const WorkRef& work, const Body& body,
                            const std::vector<WorkRef>& dependencies);
  MemoryRef reclaim(const TensorDesc& desc);

  const std::uint64_t id_;
  const DeviceRef device_;
  const std::shared_ptr<NativeStream> native_;
  const std::shared_ptr<Progress> progress_ = std::make_shared<Progress>();

  std::recursive_mutex mutex_;  // A release callback may queue work.
  std::uint64_t sequence_ = 0;
  Clock clock_;
  std::deque<WorkRef> in_flight_;
  std::optional<Worker> worker_;
  std::vector<Lease> leases_;
};

/// Reports that the host has waited for `point`, and throws the first unreported error up to it.
void conclude(const Work& point);

}  // namespace tbuf::detail
