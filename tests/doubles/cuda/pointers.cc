// What the driver tells about an address.
#include <cstring>

#include "tests/doubles/cuda/state.h"

using namespace cuda_double;
using Kind = Allocation::Kind;

namespace {

/// The addresses that belong to an allocation, which are more than its bytes on a GPU.
std::size_t range_size(const Allocation& memory) {
  return memory.is_on_gpu() ? (memory.size / 512 + 1) * 512 : memory.size;
}

/// The allocation in whose range the address lies, or `allocations.end()`.
State::Allocations::iterator find_range(State& all, CUdeviceptr address) {
  if (auto freed = all.freed_to_pools.upper_bound(address); freed != all.freed_to_pools.begin()) {
    --freed;
    require(address - freed->first >= freed->second, CUDA_ERROR_INVALID_VALUE, Hex{address},
            " was freed to a pool, so asking about it is undefined");
  }
  auto found = all.allocations.upper_bound(address);
  if (found == all.allocations.begin()) return all.allocations.end();
  --found;
  return address - found->first < range_size(found->second) ? found : all.allocations.end();
}

/// The offset and size of the mapped piece that holds an offset. The size is 0 if none does.
std::pair<std::size_t, std::size_t> piece_at(const Allocation& memory, std::size_t offset) {
  // A pool maps whole chunks, and cuda.h does not say that it tells one allocation from the next.
  if (memory.kind == Kind::pooled) return {0, range_size(memory)};
  if (memory.pieces.empty()) return {0, offset < memory.size ? memory.size : 0};
  for (const auto& [start, size] : memory.pieces) {
    if (offset - start < size) return {start, size};
  }
  return {};
}

}  // namespace

CUresult cuMemGetAddressRange(CUdeviceptr* pbase, std::size_t* psize, CUdeviceptr dptr) {
  return call(__func__, [&](State& all) {
    all.working();
    const auto found = find_range(all, dptr);
    // cuda.h has it answer for what cuMemAlloc and cuMemMap gave, and for no import.
    if (found == all.allocations.end() || found->second.kind >= Kind::external) {
      throw Refusal{CUDA_ERROR_NOT_FOUND};
    }
    const auto [start, size] = piece_at(found->second, dptr - found->first);
    if (size == 0) throw Refusal{CUDA_ERROR_NOT_FOUND};
    *pbase = found->first + start;
    *psize = size;
  });
}

CUresult cuPointerGetAttributes(unsigned numAttributes, CUpointer_attribute* attributes,
                                void** data, CUdeviceptr ptr) {
  return call(__func__, [&](State& all) {
    const auto found = find_range(all, ptr);
    const Allocation* const memory = found != all.allocations.end() ? &found->second : nullptr;
    const CUdeviceptr base = memory != nullptr ? found->first : 0;
    const CUdeviceptr mapped_at =
        memory != nullptr && memory->mapped_at != 0 ? memory->mapped_at : base;
    for (unsigned i = 0; i < numAttributes; ++i) {
      const auto give = [&](auto value) { std::memcpy(data[i], &value, sizeof value); };
      switch (attributes[i]) {
        case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
          give(memory == nullptr     ? CUmemorytype{}
               : memory->is_on_gpu() ? CU_MEMORYTYPE_DEVICE
                                     : CU_MEMORYTYPE_HOST);
          break;
        case CU_POINTER_ATTRIBUTE_IS_MANAGED:
          give(false);
          break;
        case CU_POINTER_ATTRIBUTE_MAPPED:
          give(memory != nullptr && piece_at(*memory, ptr - base).second != 0);
          break;
        case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
          give(memory != nullptr ? memory->gpu->ordinal : CU_DEVICE_INVALID);
          break;
        case CU_POINTER_ATTRIBUTE_DEVICE_POINTER:
          all.current();
          give(memory != nullptr ? mapped_at + (ptr - base) : 0);
          break;
        case CU_POINTER_ATTRIBUTE_BUFFER_ID:
        case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:  // It is of "the device pointer".
          give(mapped_at);
          break;
        case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
          give(memory != nullptr ? range_size(*memory) : 0);
          break;
        default:
          require(false, CUDA_ERROR_INVALID_VALUE, "the double lacks attribute ",
                  static_cast<int>(attributes[i]));
      }
    }
  });
}
