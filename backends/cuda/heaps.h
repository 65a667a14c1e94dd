// Where a device's memory comes from. The core's pool keeps freed blocks, so each call here goes to
// the driver.
#pragma once

#include <cstdint>
#include <optional>

#include "backends/cuda/context.h"

namespace tbuf::cuda {

/// The GPU's own memory, from a stream-ordered pool that nothing else in the process uses.
class DeviceHeap {
 public:
  /// The driver's pool keeps up to `retained` bytes from the rest of the system.
  DeviceHeap(const Context& context, std::uint64_t retained);
  DeviceHeap(const DeviceHeap&) = delete;
  DeviceHeap& operator=(const DeviceHeap&) = delete;
  ~DeviceHeap();

  /// With no stream the memory is usable at once, on any.
  CUdeviceptr allocate(std::uint64_t size, std::optional<CUstream> stream);
  /// With no stream, nothing may be using it.
  void release(CUdeviceptr address, std::optional<CUstream> stream) const noexcept;

  /// Lets another GPU reach this heap's memory directly, if the driver allows it.
  void open_to(const Gpu& peer) const;

 private:
  void create_pool(std::uint64_t retained);
  void destroy() noexcept;
  CUresult try_allocate(CUdeviceptr& address, std::uint64_t size, std::optional<CUstream> stream);

  const Context& context_;
  const std::uint64_t total_memory_;
  CUmemoryPool pool_ = nullptr;  // Null on a GPU without pools, where freeing waits for all work.
  CUstream idle_ = nullptr;      // Holds only allocations and frees, so waiting for it is free.
};

/// Page-locked host memory, which every GPU can map. Either call may wait for the whole GPU.
void* allocate_pinned(const Context& context, std::uint64_t size);
void release_pinned(const Context& context, void* host) noexcept;

}  // namespace tbuf::cuda
