#include "backends/cuda/heaps.h"

#include <unistd.h>

#include <algorithm>

namespace tbuf::cuda {

using plugin::concat;
using plugin::fail;

DeviceHeap::DeviceHeap(const Context& context, std::uint64_t retained)
    : context_(context),
      total_memory_(context.gpu().total_memory()),
      threshold_(std::min(retained, total_memory_)) {
  if (context.gpu().attribute(CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED) == 0) return;
  const Current current(context_);
  try {
    idle_ = create_stream();
    late_ = create_stream();
    TBUF_CU(cuEventCreate, &all_work_, CU_EVENT_DISABLE_TIMING);
    create_pool();
  } catch (...) {
    destroy();
    throw;
  }
}

void DeviceHeap::create_pool() {
  const CUmemPoolProps properties{
      .allocType = CU_MEM_ALLOCATION_TYPE_PINNED,
      .location = {CU_MEM_LOCATION_TYPE_DEVICE, static_cast<int>(context_.gpu().ordinal())}};
  TBUF_CU(cuMemPoolCreate, &pool_, &properties);
  // Otherwise the driver may make one stream wait for another, to reuse what that has freed.
  int never = 0;
  TBUF_CU(cuMemPoolSetAttribute, pool_, CU_MEMPOOL_ATTR_REUSE_ALLOW_INTERNAL_DEPENDENCIES, &never);
}

DeviceHeap::~DeviceHeap() {
  const Current current(context_, std::nothrow);
  destroy();
}

// The driver ends a stream and a pool only once the frees that they hold are done.
void DeviceHeap::destroy() noexcept {
  if (idle_ != nullptr) driver().cuStreamDestroy(idle_);
  if (late_ != nullptr) driver().cuStreamDestroy(late_);
  if (all_work_ != nullptr) driver().cuEventDestroy(all_work_);
  if (pool_ != nullptr) driver().cuMemPoolDestroy(pool_);
}

DeviceBlock DeviceHeap::allocate(std::uint64_t size, std::optional<CUstream> stream) {
  const Current current(context_);
  DeviceBlock block{.size = size};
  CUresult result = CUDA_ERROR_OUT_OF_MEMORY;
  if (size <= total_memory_) {
    if (pool_ != nullptr) result = take_from_pool(block, stream);
    // cuda.h gives a pool a "system dependent" limit, which may be far below the free memory.
    if (result == CUDA_ERROR_OUT_OF_MEMORY) result = driver().cuMemAlloc(&block.address, size);
  }
  if (result == CUDA_ERROR_OUT_OF_MEMORY) {
    std::size_t available = 0;
    std::size_t total = 0;
    TBUF_CU(cuMemGetInfo, &available, &total);
    fail(ErrorCode::out_of_memory, "the GPU cannot give ", size, " bytes: ", available, " of its ",
         total, " are free");
  }
  check(result, "allocating on the GPU");
  return block;
}

CUresult DeviceHeap::take_from_pool(DeviceBlock& block, std::optional<CUstream> stream) {
  const auto take = [&] {
    return driver().cuMemAllocFromPoolAsync(&block.address, block.size, pool_,
                                            stream.value_or(idle_));
  };
  CUresult result = take();
  if (result == CUDA_ERROR_OUT_OF_MEMORY) {
    TBUF_CU(cuStreamSynchronize, late_);
    TBUF_CU(cuMemPoolTrimTo, pool_, 0);
    result = take();
  }
  if (result != CUDA_SUCCESS) return result;
  block.is_pooled = true;
  count_live_bytes(block.size);
  if (const CUresult failure = stream ? CUDA_SUCCESS : driver().cuStreamSynchronize(idle_)) {
    release(block, std::nullopt);
    raise(failure, "allocating on the GPU");
  }
  return CUDA_SUCCESS;
}

// The release threshold counts live memory too. A fixed one would have a pool that is in use give
// back all its free bytes at each synchronisation.
void DeviceHeap::count_live_bytes(std::int64_t change) noexcept {
  const std::lock_guard lock(mutex_);
  threshold_ += change;
  driver().cuMemPoolSetAttribute(pool_, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &threshold_);
}

void DeviceHeap::release(const DeviceBlock& block, std::optional<CUstream> stream) noexcept {
  if (block.address == 0) return;
  const Current current(context_, std::nothrow);
  if (!block.is_pooled) {
    if (stream) driver().cuStreamSynchronize(*stream);
    driver().cuMemFree(block.address);
    return;
  }
  count_live_bytes(-static_cast<std::int64_t>(block.size));
  driver().cuMemFreeAsync(block.address, stream.value_or(idle_));
  // Only now does the pool return what is past its threshold.
  if (!stream) driver().cuStreamSynchronize(idle_);
}

bool DeviceHeap::release_behind_all_work(const DeviceBlock& block) noexcept {
  const Current current(context_, std::nothrow);
  // Another thread may record the event again in between, which only makes the free later.
  const bool is_ordered = block.is_pooled && driver().cuCtxRecordEvent != nullptr &&
                          driver().cuCtxRecordEvent(context_.handle(), all_work_) == CUDA_SUCCESS &&
                          driver().cuStreamWaitEvent(late_, all_work_, 0) == CUDA_SUCCESS;
  if (is_ordered) release(block, late_);
  return is_ordered;
}

void DeviceHeap::open_to(const Gpu& peer) const {
  const CUmemAccessDesc access{{CU_MEM_LOCATION_TYPE_DEVICE, static_cast<int>(peer.ordinal())},
                               CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  if (pool_ != nullptr) driver().cuMemPoolSetAccess(pool_, &access, 1);
}

void* allocate_pinned(const Context& context, std::uint64_t size) {
  // The driver would lock page after page until the system ran out.
  const std::uint64_t installed = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  if (size > installed) {
    fail(ErrorCode::out_of_memory, "cannot pin ", size, " bytes: the host has ", installed);
  }
  const Current current(context);
  void* host = nullptr;
  const CUresult result =
      driver().cuMemHostAlloc(&host, size, CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP);
  if (result != CUDA_SUCCESS) raise(result, concat("pinning ", size, " bytes of host memory"));
  return host;
}

void release_pinned(const Context& context, void* host) noexcept {
  const Current current(context, std::nothrow);
  driver().cuMemFreeHost(host);
}

}  // namespace tbuf::cuda
