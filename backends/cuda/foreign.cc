#include "backends/cuda/foreign.h"

#include <algorithm>
#include <map>
#include <mutex>

namespace tbuf::cuda {
namespace {

using plugin::concat;
using plugin::fail;
using plugin::Hex;

struct Registration {
  Registration(const Gpu& gpu, std::uint64_t size) : context(gpu), size(size) {}

  Context context;  // Its end would undo the registration.
  std::uint64_t size;
  unsigned pins = 1;
};

struct Registrations {
  std::mutex mutex;
  std::map<CUdeviceptr, Registration> by_base;
};

Registrations& registrations() {
  static auto* const all = new Registrations;  // A static buffer may be released after any static.
  return *all;
}

void refuse_managed(const PointerInfo& info, CUdeviceptr address) {
  if (info.managed == 0) return;
  fail(ErrorCode::unsupported, Hex{address},
       " is managed memory, which migrates unseen; use cudaMalloc or cudaMallocHost");
}

/// How many bytes from `address` are mapped with no hole, counted no further than to `wanted`. A
/// range of the virtual memory API is mapped in pieces, and perhaps only in part.
std::uint64_t mapped_bytes(CUdeviceptr address, std::uint64_t wanted) {
  const PointerInfo first(address);
  const CUdeviceptr end = std::min(address + wanted, first.base + first.size);
  CUdeviceptr reached = address;
  while (reached < end && PointerInfo(reached).mapped != 0) {
    CUdeviceptr base = 0;
    std::size_t size = 0;
    if (driver().cuMemGetAddressRange(&base, &size, reached) != CUDA_SUCCESS) {
      // cuda.h promises no answer for memory from elsewhere, such as EGL's.
      return (reached == address ? end : reached) - address;
    }
    reached = std::max(base + size, reached + 1);
  }
  return reached - address;
}

}  // namespace

CheckedAddress check_device_range(const Context& context, CUdeviceptr address, std::uint64_t size) {
  const Current current(context);
  const PointerInfo info(address);
  refuse_managed(info, address);
  if (info.type == 0) {
    fail(ErrorCode::invalid_argument, Hex{address},
         " is in no CUDA allocation: it was freed, or is host memory, which wrap_host takes");
  }
  if (info.type == CU_MEMORYTYPE_HOST) {
    if (!is_pinned(info, address, size)) {
      fail(ErrorCode::out_of_range, "the tensor takes ", size, " bytes from ", Hex{address},
           ", and only some of them are pinned");
    }
    if (info.for_kernels == 0) {
      fail(ErrorCode::invalid_argument, Hex{address},
           " is pinned host memory that the GPU does not map; wrap_host takes it");
    }
    return {info.for_kernels, true};
  }
  if (info.ordinal != static_cast<int>(context.gpu().ordinal())) {
    fail(ErrorCode::invalid_argument, Hex{address}, " is on cuda:", info.ordinal,
         ", not on cuda:", context.gpu().ordinal(), "; wrap it with that device");
  }
  if (const std::uint64_t mapped = mapped_bytes(address, size); mapped < size) {
    fail(ErrorCode::out_of_range, "the tensor takes ", size, " bytes, and the allocation has ",
         mapped, " mapped from ", Hex{address});
  }
  return {address, false};
}

HostPin::HostPin(const Context& context, void* host, std::uint64_t size, bool is_writable) {
  const CUdeviceptr address = address_of(host);
  const Current current(context);
  auto& [mutex, by_base] = registrations();
  const std::lock_guard lock(mutex);
  const PointerInfo info(address);
  refuse_managed(info, address);
  if (info.type == CU_MEMORYTYPE_DEVICE) {
    fail(ErrorCode::invalid_argument, Hex{address},
         " was given as host memory, and is a GPU's; wrap it with wrap_device");
  }
  if (auto ours = by_base.upper_bound(address); ours != by_base.begin()) {
    auto& [base, registration] = *--ours;
    if (address + size <= base + registration.size) {
      ++registration.pins;
      base_ = base;
      return;
    }
  }
  if (is_pinned(info, address, size)) return;

  CUresult result = CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED;
  if (const auto [entry, is_new] = by_base.try_emplace(address, context.gpu(), size); is_new) {
    result = driver().cuMemHostRegister(host, size,
                                        CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP |
                                            (is_writable ? 0 : CU_MEMHOSTREGISTER_READ_ONLY));
    if (result != CUDA_SUCCESS) by_base.erase(entry);
  }
  if (result == CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED) {
    fail(ErrorCode::invalid_argument, "a part of the ", size, " bytes at ", Hex{address},
         " is pinned already; import the whole range once, and take views of it");
  }
  if (result == CUDA_ERROR_INVALID_VALUE) {
    fail(ErrorCode::invalid_argument, "the driver cannot pin the ", size, " bytes at ",
         Hex{address}, "; they must be mapped and writable");
  }
  if (result != CUDA_SUCCESS) raise(result, concat("pinning ", size, " bytes at ", Hex{address}));
  base_ = address;
}

HostPin::~HostPin() {
  if (base_ == 0) return;
  auto& [mutex, by_base] = registrations();
  const std::lock_guard lock(mutex);
  const auto entry = by_base.find(base_);
  if (--entry->second.pins > 0) return;
  {
    const Current current(entry->second.context, std::nothrow);
    driver().cuMemHostUnregister(reinterpret_cast<void*>(base_));
  }
  by_base.erase(entry);
}

}  // namespace tbuf::cuda
