#include "backends/cuda/heaps.h"

#include <unistd.h>

namespace tbuf::cuda {

using plugin::concat;
using plugin::fail;

DeviceHeap::DeviceHeap(const Context& context, std::uint64_t retained)
    : context_(context), total_memory_(context.gpu().total_memory()) {
  if (context.gpu().attribute(CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED) == 0) return;
  const Current current(context_);
  try {
    idle_ = create_stream();
    create_pool(retained);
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
  destroy();
}

void DeviceHeap::destroy() noexcept {
  if (idle_ != nullptr) {
    driver().cuStreamSynchronize(idle_);
    driver().cuStreamDestroy(idle_);
  }
  if (pool_ != nullptr) driver().cuMemPoolDestroy(pool_);
}

CUdeviceptr DeviceHeap::allocate(std::uint64_t size, std::optional<CUstream> stream) {
  const Current current(context_);
  CUdeviceptr address = 0;
  CUresult result = try_allocate(address, size, stream);
  if (result == CUDA_ERROR_OUT_OF_MEMORY && pool_ != nullptr) {
    TBUF_CU(cuStreamSynchronize, idle_);
    TBUF_CU(cuMemPoolTrimTo, pool_, 0);
    result = try_allocate(address, size, stream);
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
                                  std::optional<CUstream> stream) {
  if (size > total_memory_) return CUDA_ERROR_OUT_OF_MEMORY;
  if (pool_ == nullptr) return driver().cuMemAlloc(&address, size);
  CUresult result = driver().cuMemAllocFromPoolAsync(&address, size, pool_, stream.value_or(idle_));
  if (result == CUDA_SUCCESS && !stream) {
    result = driver().cuStreamSynchronize(idle_);
    if (result != CUDA_SUCCESS) release(address, std::nullopt);
  }
  return result;
}

void DeviceHeap::release(CUdeviceptr address, std::optional<CUstream> stream) const noexcept {
  const Current current(context_, std::nothrow);
  if (pool_ == nullptr) {
    if (stream) driver().cuStreamSynchronize(*stream);
    driver().cuMemFree(address);
  } else if (stream) {
    driver().cuMemFreeAsync(address, *stream);
  } else {
    driver().cuMemFreeAsync(address, idle_);
    driver().cuStreamSynchronize(idle_);  // Only now does the pool return what is past its limit.
  }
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
