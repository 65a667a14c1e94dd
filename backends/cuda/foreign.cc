#include "backends/cuda/foreign.h"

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

}  // namespace

void check_device_range(const Context& context, CUdeviceptr address, std::uint64_t size) {
  const Current current(context);
  const PointerInfo info(address);
  refuse_managed(info, address);
  if (info.type == 0) {
    fail(ErrorCode::invalid_argument, Hex{address},
         " is in no CUDA allocation: it was freed, or is host memory, which wrap_host takes");
  }
  if (info.type == CU_MEMORYTYPE_DEVICE &&
      info.ordinal != static_cast<int>(context.gpu().ordinal())) {
    fail(ErrorCode::invalid_argument, Hex{address}, " is on cuda:", info.ordinal,
         ", not on cuda:", context.gpu().ordinal(), "; wrap it with that device");
  }
  if (!info.holds(address, size)) {
    fail(ErrorCode::out_of_range, "the tensor takes ", size, " bytes, and the allocation has ",
         info.size - (address - info.base), " from ", Hex{address});
  }
  // A range of the virtual memory API may be reserved and only partly mapped.
  if (PointerInfo(address + size - 1).type == 0) {
    fail(ErrorCode::out_of_range, "the tensor takes ", size, " bytes from ", Hex{address},
         ", and the last of them is not mapped");
  }
}

HostPin::HostPin(const Context& context, void* host, std::uint64_t size) {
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
  if (info.type == CU_MEMORYTYPE_HOST && info.holds(address, size)) return;

  CUresult result = CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED;
  if (const auto [entry, is_new] = by_base.try_emplace(address, context.gpu(), size); is_new) {
    result = driver().cuMemHostRegister(host, size,
                                        CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP);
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
