// Where a device's memory comes from. Only releasing pinned memory may wait for the GPU.
#pragma once

#include <cstdint>

#include "backends/cuda/block_cache.h"
#include "backends/cuda/context.h"

namespace tbuf::cuda {

/// The GPU's own memory, from a stream-ordered pool that nothing else in the process uses.
class DeviceHeap {
 public:
  /// Up to `cache_size` freed bytes are kept for reuse.
  DeviceHeap(const Context& context, std::uint64_t cache_size);
  DeviceHeap(const DeviceHeap&) = delete;
  DeviceHeap& operator=(const DeviceHeap&) = delete;
  ~DeviceHeap();

  /// With no stream the memory is usable at once, on any.
  CUdeviceptr allocate(std::uint64_t size, const StreamState* stream);
  /// With no stream, nothing may be using it.
  void release(CUdeviceptr address, std::uint64_t size, const StreamState* stream);

  /// Comes before the stream closes.
  void forget(const StreamState* stream) { cache_.free_blocks_of(stream); }

  /// Lets another GPU reach this heap's memory directly, if the driver allows it.
  void open_to(const Gpu& peer) const;

 private:
  void create_pool(std::uint64_t retained);
  void destroy() noexcept;
  CUresult try_allocate(CUdeviceptr& address, std::uint64_t size, const StreamState* stream);
  void free(const BlockCache::Block& block) const noexcept;

  const Context& context_;
  const std::uint64_t total_memory_;
  CUmemoryPool pool_ = nullptr;  // Null on a GPU without pools, where freeing waits for all work.
  CUstream idle_ = nullptr;      // Holds only allocations and frees, so waiting for it is free.
  BlockCache cache_;
};

/// Page-locked host memory, which every GPU can map.
class PinnedHeap {
 public:
  PinnedHeap(const Context& context, std::uint64_t cache_size);
  PinnedHeap(const PinnedHeap&) = delete;
  PinnedHeap& operator=(const PinnedHeap&) = delete;
  ~PinnedHeap() { cache_.free_all(); }

  void* allocate(std::uint64_t size);
  void release(void* host, std::uint64_t size);

 private:
  const Context& context_;
  BlockCache cache_;
};

}  // namespace tbuf::cuda
