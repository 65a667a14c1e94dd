// Where a device's memory comes from. The core's pool keeps freed blocks, so each call here goes to
// the driver.
#pragma once

#include <cstdint>
#include <mutex>
#include <optional>

#include "backends/cuda/context.h"

namespace tbuf::cuda {

/// One allocation of a DeviceHeap. The default one is empty, and releasing it does nothing.
struct DeviceBlock {
  CUdeviceptr address = 0;
  std::uint64_t size = 0;
  bool is_pooled = false;  ///< If it is not, freeing it may wait for all the GPU's work.
};

/// The GPU's own memory. It comes from a stream-ordered pool that nothing else in the process uses,
/// or from cuMemAlloc if there is no pool or that is full. Thread-safe.
class DeviceHeap {
 public:
  /// The driver's pool keeps up to `retained` free bytes from the rest of the system.
  DeviceHeap(const Context& context, std::uint64_t retained);
  DeviceHeap(const DeviceHeap&) = delete;
  DeviceHeap& operator=(const DeviceHeap&) = delete;
  ~DeviceHeap();

  /// With no stream the memory is usable at once, on any.
  DeviceBlock allocate(std::uint64_t size, std::optional<CUstream> stream);
  /// With no stream, nothing may be using it.
  void release(const DeviceBlock& block, std::optional<CUstream> stream) noexcept;
  /// Frees it behind all that any stream of the context holds now, with no wait. Where the driver
  /// cannot do that, this does nothing and returns false.
  bool release_behind_all_work(const DeviceBlock& block) noexcept;

  /// Lets another GPU reach this heap's memory directly, if the driver allows it.
  void open_to(const Gpu& peer) const;

 private:
  void create_pool();
  void destroy() noexcept;
  CUresult take_from_pool(DeviceBlock& block, std::optional<CUstream> stream);
  void count_live_bytes(std::int64_t change) noexcept;

  const Context& context_;
  const std::uint64_t total_memory_;
  CUmemoryPool pool_ = nullptr;  // Null on a GPU without pools.
  CUstream idle_ = nullptr;      // Holds only allocations and frees, so waiting for it is free.
  CUstream late_ = nullptr;      // Holds the frees that come behind all work.
  CUevent all_work_ = nullptr;
  std::mutex mutex_;
  std::uint64_t threshold_;  // The pool's live bytes, and those that it may retain.
};

/// Page-locked host memory, which every GPU can map. Either call may wait for the whole GPU.
void* allocate_pinned(const Context& context, std::uint64_t size);
void release_pinned(const Context& context, void* host) noexcept;

}  // namespace tbuf::cuda
