#include "backends/cuda/heaps.h"

#include <unistd.h>

namespace tbuf::cuda {

using plugin::concat;
using plugin::fail;

DeviceHeap::DeviceHeap(const Context& context, std::uint64_t cache_size)
    : context_(context),
      total_memory_(context.gpu().total_memory()),
      cache_(cache_size, [this](const auto& block) { free(block); }) {
  if (context.gpu().attribute(CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED) == 0) return;
  const Current current(context_);
  try {
    idle_ = create_stream();
    create_pool(cache_size);
  } catch (...) {
    destroy();
    throw;
  }
}

void DeviceHeap::create_pool(std::uint64_t retained) {
  const CUmemPoolProps properties{
      .allocType = CU_MEM_ALLOCATION_TYPE_PINNED,
      .location = {CU_MEM_LOCATION_TYPE_DEVICE, static_cast<int>(context_.gpu().ordinal())}};
  TBUF_CU(cuMemPoolCreate, &pool_, &properties);
  TBUF_CU(cuMemPoolSetAttribute, pool_, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &retained);
  // Otherwise the driver may make one stream wait for another, to reuse what that has freed.
  int never = 0;
  TBUF_CU(cuMemPoolSetAttribute, pool_, CU_MEMPOOL_ATTR_REUSE_ALLOW_INTERNAL_DEPENDENCIES, &never);
}

DeviceHeap::~DeviceHeap() {
  const Current current(context_, std::nothrow);
  cache_.free_all();
  destroy();
}

void DeviceHeap::destroy() noexcept {
  if (idle_ != nullptr) {
    driver().cuStreamSynchronize(idle_);
    driver().cuStreamDestroy(idle_);
  }
  if (pool_ != nullptr) driver().cuMemPoolDestroy(pool_);
}

CUdeviceptr DeviceHeap::allocate(std::uint64_t size, const StreamState* stream) {
  const std::uint64_t rounded = cache_.block_size(size);
  CUdeviceptr address = cache_.take(rounded, stream);
  if (address != 0) return address;

  const Current current(context_);
  CUresult result = try_allocate(address, rounded, stream);
  if (result == CUDA_ERROR_OUT_OF_MEMORY) {
    cache_.free_all();
    if (pool_ != nullptr) {
      TBUF_CU(cuStreamSynchronize, idle_);
      TBUF_CU(cuMemPoolTrimTo, pool_, 0);
    }
    result = try_allocate(address, rounded, stream);
  }
  if (result == CUDA_ERROR_OUT_OF_MEMORY) {
    std::size_t available = 0;
    std::size_t total = 0;
    TBUF_CU(cuMemGetInfo, &available, &total);
    fail(ErrorCode::out_of_memory, "the GPU cannot give ", size, " bytes: ", available, " of its ",
         total, " are free");
  }
  check(result, "allocating on the GPU");
  return address;
}

CUresult DeviceHeap::try_allocate(CUdeviceptr& address, std::uint64_t size,
                                  const StreamState* stream) {
  if (size > total_memory_) return CUDA_ERROR_OUT_OF_MEMORY;
  if (pool_ == nullptr) return driver().cuMemAlloc(&address, size);
  CUresult result = driver().cuMemAllocFromPoolAsync(&address, size, pool_,
                                                     stream != nullptr ? stream->handle : idle_);
  if (result == CUDA_SUCCESS && stream == nullptr) {
    result = driver().cuStreamSynchronize(idle_);
    if (result != CUDA_SUCCESS) free({address, size, nullptr});
  }
  return result;
}

void DeviceHeap::release(CUdeviceptr address, std::uint64_t size, const StreamState* stream) {
  cache_.put({address, cache_.block_size(size), stream});
}

void DeviceHeap::free(const BlockCache::Block& block) const noexcept {
  const Current current(context_, std::nothrow);
  if (pool_ == nullptr) {
    if (block.stream != nullptr) driver().cuStreamSynchronize(block.stream->handle);
    driver().cuMemFree(block.address);
  } else if (block.stream != nullptr) {
    driver().cuMemFreeAsync(block.address, block.stream->handle);
  } else {
    driver().cuMemFreeAsync(block.address, idle_);
    driver().cuStreamSynchronize(idle_);  // Only now does the pool return what is past its limit.
  }
}

void DeviceHeap::open_to(const Gpu& peer) const {
  const CUmemAccessDesc access{{CU_MEM_LOCATION_TYPE_DEVICE, static_cast<int>(peer.ordinal())},
                               CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  if (pool_ != nullptr) driver().cuMemPoolSetAccess(pool_, &access, 1);
}

PinnedHeap::PinnedHeap(const Context& context, std::uint64_t cache_size)
    : context_(context), cache_(cache_size, [this](const BlockCache::Block& block) {
        const Current current(context_, std::nothrow);
        driver().cuMemFreeHost(reinterpret_cast<void*>(block.address));
      }) {}

void* PinnedHeap::allocate(std::uint64_t size) {
  const std::uint64_t rounded = cache_.block_size(size);
  void* host = reinterpret_cast<void*>(cache_.take(rounded, nullptr));
  if (host != nullptr) return host;

  // The driver would lock page after page until the system ran out.
  const std::uint64_t installed = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  if (size > installed) {
    fail(ErrorCode::out_of_memory, "cannot pin ", size, " bytes: the host has ", installed);
  }
  const Current current(context_);
  constexpr unsigned flags = CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP;
  CUresult result = driver().cuMemHostAlloc(&host, rounded, flags);
  if (result == CUDA_ERROR_OUT_OF_MEMORY) {
    cache_.free_all();
    result = driver().cuMemHostAlloc(&host, rounded, flags);
  }
  if (result != CUDA_SUCCESS) raise(result, concat("pinning ", size, " bytes of host memory"));
  return host;
}

void PinnedHeap::release(void* host, std::uint64_t size) {
  cache_.put({address_of(host), cache_.block_size(size), nullptr});
}

}  // namespace tbuf::cuda
