// Allocation, pools and pinning.
#include <unistd.h>

#include <cstdlib>
#include <cstring>

#include "tests/doubles/cuda/state.h"

using namespace cuda_double;
using Kind = Allocation::Kind;

namespace {

std::byte* fresh_bytes(State& all, std::size_t size) {
  require(size > 0, CUDA_ERROR_INVALID_VALUE, "the size is 0");
  void* bytes = nullptr;
  if (size > all.machine.memory || posix_memalign(&bytes, 512, size) != 0) {
    throw Refusal{CUDA_ERROR_OUT_OF_MEMORY};
  }
  return static_cast<std::byte*>(std::memset(bytes, 0xCD, size));
}

CUdeviceptr allocate(State& all, Gpu& gpu, std::size_t size, const std::shared_ptr<Pool>& pool) {
  if (size > all.machine.memory - gpu.bytes_in_use) throw Refusal{CUDA_ERROR_OUT_OF_MEMORY};
  if (pool && size > all.machine.pool_limit - pool->live) throw Refusal{CUDA_ERROR_OUT_OF_MEMORY};
  const Allocation made{.kind = pool ? Kind::pooled : Kind::device,
                        .gpu = &gpu,
                        .size = size,
                        .bytes = fresh_bytes(all, size),
                        .pool = pool,
                        .usable = !pool};
  gpu.bytes_in_use += size;
  if (pool) {
    if (size > pool->spare) ++all.counts["pool growths"];
    pool->spare -= std::min(size, pool->spare);
    pool->live += size;
  }
  return all.allocations.emplace(fresh_address(size), made).first->first;
}

State::Allocations::iterator to_free(State& all, CUdeviceptr address, Kind kind) {
  const auto found = all.allocations.find(address);
  require(found != all.allocations.end() && found->second.kind == kind && !found->second.freed,
          CUDA_ERROR_INVALID_VALUE, Hex{address}, " is not a live allocation of this kind");
  return found;
}

/// These frees may wait for the whole GPU, so here they do.
void free_now(State& all, CUdeviceptr address, Kind kind) {
  const Gpu& gpu = all.current();
  const auto found = to_free(all, address, kind);
  all.run_all(*found->second.gpu);
  if (kind == Kind::registered) all.allocations.erase(found->second.mapped_at);
  all.erase(found);
  check_alive(gpu);
}

/// The kernel refuses to read from a pipe into memory that is not writable.
bool is_writable(void* byte) {
  int ends[2];
  if (pipe(ends) != 0) throw Refusal{CUDA_ERROR_OPERATING_SYSTEM};
  const bool went_round = write(ends[1], byte, 1) == 1 && read(ends[0], byte, 1) == 1;
  close(ends[0]);
  close(ends[1]);
  return went_round;
}

}  // namespace

CUdeviceptr cuda_double::reserve_and_map(
    std::size_t size, const std::vector<std::pair<std::size_t, std::size_t>>& pieces) {
  State& all = state();
  const std::lock_guard lock(all.mutex);
  const CUdeviceptr address = allocate(all, all.working(), size, nullptr);
  all.allocations.at(address).pieces.insert(pieces.begin(), pieces.end());
  return address;
}

CUresult cuMemGetInfo(std::size_t* free, std::size_t* total) {
  return call(__func__, [&](State& all) {
    *free = all.machine.memory - all.working().bytes_in_use;
    *total = all.machine.memory;
  });
}

CUresult cuMemAlloc(CUdeviceptr* dptr, std::size_t bytesize) {
  return call(__func__,
              [&](State& all) { *dptr = allocate(all, all.working(), bytesize, nullptr); });
}

CUresult cuMemFree(CUdeviceptr dptr) {
  const auto free = [&](State& all) {
    const auto found = all.allocations.find(dptr);
    const bool is_external = found != all.allocations.end() && found->second.kind == Kind::external;
    free_now(all, dptr, is_external ? Kind::external : Kind::device);
  };
  return call(__func__, free, Effect::releases);
}

// ---- Pools ----

CUresult cuMemPoolCreate(CUmemoryPool* pool, const CUmemPoolProps* poolProps) {
  return call(__func__, [&](State& all) {
    require(all.machine.has_pools, CUDA_ERROR_NOT_SUPPORTED, "this GPU has no pools");
    require(poolProps->allocType == CU_MEM_ALLOCATION_TYPE_PINNED &&
                poolProps->location.type == CU_MEM_LOCATION_TYPE_DEVICE,
            CUDA_ERROR_INVALID_VALUE, "a pool must be pinned, and on a device");
    *pool = all.pools.add({&all.gpu(poolProps->location.id)});
  });
}

CUresult cuMemPoolDestroy(CUmemoryPool pool) {
  return call(__func__, [&](State& all) { all.pools.remove(pool); }, Effect::releases);
}

CUresult cuMemPoolSetAttribute(CUmemoryPool pool, CUmemPool_attribute attr, void* value) {
  return call(__func__, [&](State& all) {
    Pool& changed = *all.pools.at(pool);
    require(attr <= CU_MEMPOOL_ATTR_RELEASE_THRESHOLD && value != nullptr, CUDA_ERROR_INVALID_VALUE,
            "that attribute cannot be set");
    if (attr == CU_MEMPOOL_ATTR_RELEASE_THRESHOLD) {
      changed.release_threshold = *static_cast<cuuint64_t*>(value);
    }
  });
}

CUresult cuMemPoolSetAccess(CUmemoryPool pool, const CUmemAccessDesc* map, std::size_t count) {
  return call(__func__, [&](State& all) {
    require(all.machine.has_peer_access, CUDA_ERROR_INVALID_DEVICE, "these are no peers");
    for (std::size_t i = 0; i < count; ++i)
      all.pools.at(pool)->open_to.insert(all.gpu(map[i].location.id).ordinal);
  });
}

CUresult cuMemPoolTrimTo(CUmemoryPool pool, std::size_t minBytesToKeep) {
  return call(__func__, [&](State& all) {
    Pool& trimmed = *all.pools.at(pool);
    trimmed.spare =
        std::min(trimmed.spare, minBytesToKeep - std::min(minBytesToKeep, trimmed.live));
  });
}

CUresult cuMemAllocFromPoolAsync(CUdeviceptr* dptr, std::size_t bytesize, CUmemoryPool pool,
                                 CUstream hStream) {
  return call(__func__, [&](State& all) {
    all.working();
    Stream& stream = *all.stream(hStream);
    const CUdeviceptr address =
        allocate(all, *all.pools.at(pool)->gpu, bytesize, all.pools.at(pool));
    stream.work.emplace_back([&all, address] {
      const auto found = all.allocations.find(address);
      if (found != all.allocations.end()) found->second.usable = true;
    });
    *dptr = address;
  });
}

CUresult cuMemFreeAsync(CUdeviceptr dptr, CUstream hStream) {
  const auto free = [&](State& all) {
    Stream& stream = *all.stream(hStream);
    Allocation& freed = to_free(all, dptr, Kind::pooled)->second;
    freed.freed = true;
    all.freed_to_pools.emplace(dptr, freed.size);
    stream.work.emplace_back([&all, dptr] {
      const auto found = all.allocations.find(dptr);
      const bool in_order = found->second.usable || found->second.gpu->lost != CUDA_SUCCESS;
      all.erase(found);
      require(in_order, CUDA_ERROR_ILLEGAL_ADDRESS, Hex{dptr}, " is freed before it is allocated");
    });
    all.working();
  };
  return call(__func__, free, Effect::releases);
}

// ---- Host memory ----

CUresult cuMemHostAlloc(void** pp, std::size_t bytesize, unsigned Flags) {
  return call(__func__, [&](State& all) {
    require(Flags < CU_MEMHOSTALLOC_WRITECOMBINED, CUDA_ERROR_INVALID_VALUE, "unknown flags");
    const Allocation made{Kind::pinned, &all.working(), bytesize, fresh_bytes(all, bytesize)};
    all.allocations.emplace(reinterpret_cast<CUdeviceptr>(made.bytes), made);
    *pp = made.bytes;
  });
}

CUresult cuMemFreeHost(void* p) {
  const auto address = reinterpret_cast<CUdeviceptr>(p);
  return call(
      __func__, [&](State& all) { free_now(all, address, Kind::pinned); }, Effect::releases);
}

CUresult cuMemHostRegister(void* p, std::size_t bytesize, unsigned Flags) {
  return call(__func__, [&](State& all) {
    Gpu& gpu = all.working();
    const auto address = reinterpret_cast<CUdeviceptr>(p);
    require((Flags & ~CU_MEMHOSTREGISTER_READ_ONLY) < CU_MEMHOSTREGISTER_IOMEMORY,
            CUDA_ERROR_INVALID_VALUE, "unknown flags");
    const bool only_reads = (Flags & CU_MEMHOSTREGISTER_READ_ONLY) != 0;
    if (p == nullptr || bytesize == 0 || (!only_reads && !is_writable(p))) {
      throw Refusal{CUDA_ERROR_INVALID_VALUE};
    }
    const auto next = all.allocations.lower_bound(address);
    if (all.find(address) != all.allocations.end() ||
        (next != all.allocations.end() && next->first - address < bytesize)) {
      throw Refusal{CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED};
    }
    // Not every GPU can use the host's pointer for registered memory, so these cannot.
    const CUdeviceptr mapped_at = fresh_address(bytesize + 512) + address % 512;
    auto* const bytes = static_cast<std::byte*>(p);
    all.allocations.emplace(
        address, Allocation{Kind::registered, &gpu, bytesize, bytes, nullptr, mapped_at});
    all.allocations.emplace(mapped_at, Allocation{Kind::mapping, &gpu, bytesize, bytes});
  });
}

CUresult cuMemHostUnregister(void* p) {
  const auto address = reinterpret_cast<CUdeviceptr>(p);
  return call(
      __func__, [&](State& all) { free_now(all, address, Kind::registered); }, Effect::releases);
}

CUresult cuMemHostGetDevicePointer(CUdeviceptr* pdptr, void* p, unsigned Flags) {
  return call(__func__, [&](State& all) {
    all.working();
    const auto address = reinterpret_cast<CUdeviceptr>(p);
    const auto found = all.find(address);
    require(Flags == 0 && found != all.allocations.end() && !found->second.is_on_gpu(),
            CUDA_ERROR_INVALID_VALUE, Hex{address}, " is not pinned");
    const CUdeviceptr mapped_at = found->second.mapped_at;
    *pdptr = mapped_at != 0 ? mapped_at + (address - found->first) : address;
  });
}
