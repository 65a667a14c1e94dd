// Allocation, pools, pinning and pointer attributes.
#include <cstdlib>
#include <cstring>

#include "tests/doubles/cuda/state.h"

using namespace cuda_double;
using Kind = Allocation::Kind;

namespace {

/// No host can dereference these, none is used twice, and no two ranges touch.
CUdeviceptr fresh_address(std::size_t size) {
  static CUdeviceptr next = 0x00DE'0000'0000'0000;
  const CUdeviceptr address = next;
  next += (size / 512 + 2) * 512;
  return address;
}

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
  const Allocation made{.kind = pool ? Kind::pooled : Kind::device,
                        .gpu = &gpu,
                        .size = size,
                        .bytes = fresh_bytes(all, size),
                        .pool = pool,
                        .usable = !pool};
  gpu.bytes_in_use += size;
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

}  // namespace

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
  return call(__func__, [&](State& all) { free_now(all, dptr, Kind::device); }, Effect::releases);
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
    all.pools.at(pool);
    require(attr <= CU_MEMPOOL_ATTR_RELEASE_THRESHOLD && value != nullptr, CUDA_ERROR_INVALID_VALUE,
            "that attribute cannot be set");
  });
}

CUresult cuMemPoolSetAccess(CUmemoryPool pool, const CUmemAccessDesc* map, std::size_t count) {
  return call(__func__, [&](State& all) {
    require(all.machine.has_peer_access, CUDA_ERROR_INVALID_DEVICE, "these are no peers");
    for (std::size_t i = 0; i < count; ++i)
      all.pools.at(pool)->open_to.insert(all.gpu(map[i].location.id).ordinal);
  });
}

CUresult cuMemPoolTrimTo(CUmemoryPool pool, std::size_t /*minBytesToKeep*/) {
  return call(__func__, [&](State& all) { all.pools.at(pool); });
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
    to_free(all, dptr, Kind::pooled)->second.freed = true;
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
    require(Flags < CU_MEMHOSTREGISTER_IOMEMORY, CUDA_ERROR_INVALID_VALUE, "unknown flags");
    if (p == nullptr || bytesize == 0) throw Refusal{CUDA_ERROR_INVALID_VALUE};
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

CUresult cuPointerGetAttributes(unsigned numAttributes, CUpointer_attribute* attributes,
                                void** data, CUdeviceptr ptr) {
  return call(__func__, [&](State& all) {
    const auto found = all.find(ptr);
    const bool known = found != all.allocations.end() && !found->second.freed;
    for (unsigned i = 0; i < numAttributes; ++i) {
      const auto give = [&](auto value) { std::memcpy(data[i], &value, sizeof value); };
      switch (attributes[i]) {
        case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
          give(!known                      ? CUmemorytype{}
               : found->second.is_on_gpu() ? CU_MEMORYTYPE_DEVICE
                                           : CU_MEMORYTYPE_HOST);
          break;
        case CU_POINTER_ATTRIBUTE_IS_MANAGED:
          give(0U);
          break;
        case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
          give(known ? found->second.gpu->ordinal : CU_DEVICE_INVALID);
          break;
        case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
          give(known ? found->first : 0);
          break;
        case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
          give(known ? found->second.size : 0);
          break;
        default:
          require(false, CUDA_ERROR_INVALID_VALUE, "the double lacks attribute ",
                  static_cast<int>(attributes[i]));
      }
    }
  });
}
