// Copies of one, two and three dimensions.
#include <cstring>

#include "tests/doubles/cuda/state.h"

using namespace cuda_double;

namespace {

struct Copy {
  struct Side {
    CUdeviceptr first;
    std::size_t pitch = 0;
    std::size_t slice_pitch = 0;
    bool is_pageable = false;
  };

  Side to;
  Side from;
  std::size_t width;
  std::size_t height = 1;
  std::size_t depth = 1;

  std::size_t extent(const Side& side) const {
    return (depth - 1) * side.slice_pitch + (height - 1) * side.pitch + width;
  }

  void run() const {
    const auto bytes_of = [this](const Side& side) {
      return side.is_pageable ? reinterpret_cast<std::byte*>(side.first)
                              : bytes_in_turn(side.first, extent(side));
    };
    std::byte* const target = bytes_of(to);
    const std::byte* const source = bytes_of(from);
    for (std::size_t z = 0; z < depth; ++z) {
      for (std::size_t y = 0; y < height; ++y) {
        std::memcpy(target + z * to.slice_pitch + y * to.pitch,
                    source + z * from.slice_pitch + y * from.pitch, width);
      }
    }
  }
};

/// One end of a copy, when it is queued. Null for pageable memory.
const Allocation* end_of_copy(State& all, CUdeviceptr address, std::size_t size) {
  const auto found = all.find(address);
  if (found == all.allocations.end()) {
    require(address != 0 && address >> 48 == 0, CUDA_ERROR_INVALID_VALUE, Hex{address},
            " is not allocated");
    return nullptr;
  }
  require(!found->second.freed && size <= found->second.size - (address - found->first),
          CUDA_ERROR_INVALID_VALUE, size, " bytes at ", Hex{address},
          " are freed or out of bounds");
  return &found->second;
}

void queue_copy(Stream& stream, const Copy& copy) {
  require(copy.to.first + copy.extent(copy.to) <= copy.from.first ||
              copy.from.first + copy.extent(copy.from) <= copy.to.first,
          CUDA_ERROR_INVALID_VALUE, "the ranges overlap");
  stream.work.emplace_back([copy, gpu = stream.gpu] {
    check_alive(*gpu);
    copy.run();
  });
}

void copy_in_context(State& all, Copy copy, CUstream handle) {
  const Gpu& gpu = all.working();
  Stream& stream = *all.stream(handle);
  bool is_within_host = true;
  for (Copy::Side* side : {&copy.to, &copy.from}) {
    const Allocation* const end = end_of_copy(all, side->first, copy.extent(*side));
    require(end == nullptr || !end->is_on_gpu() || end->gpu == &gpu, CUDA_ERROR_INVALID_VALUE,
            "memory of another GPU needs cuMemcpyPeerAsync");
    side->is_pageable = end == nullptr;
    is_within_host &= end == nullptr || !end->is_on_gpu();
  }
  ++all.counts["copies"];
  all.counts["bytes copied"] += copy.width * copy.height * copy.depth;
  const bool is_pageable = copy.to.is_pageable || copy.from.is_pageable;
  if (!is_pageable && !is_within_host) return queue_copy(stream, copy);

  // From host to host the call waits for the stream. With pageable memory it may, so here it does.
  if (is_pageable) ++all.counts["pageable copies"];
  stream.run_until(stream.queued());
  all.working();
  copy.run();
}

bool is_on_gpu(State& all, CUdeviceptr address) {
  const auto found = all.find(address);
  return found != all.allocations.end() && found->second.is_on_gpu();
}

/// One side of a 2D or 3D copy, as the caller describes it.
struct Description {
  CUmemorytype type;
  const void* host;
  CUdeviceptr device;
  std::size_t x;
  std::size_t y;
  std::size_t pitch;
  std::size_t z = 0;
  std::size_t height = 0;
};

Copy::Side side_of(State& all, const Description& side, const Copy& copy) {
  const auto demand = [](bool condition, const auto&... otherwise) {
    require(condition, CUDA_ERROR_INVALID_VALUE, otherwise...);
  };
  demand(side.type == CU_MEMORYTYPE_HOST || side.type == CU_MEMORYTYPE_DEVICE ||
             side.type == CU_MEMORYTYPE_UNIFIED,
         "the memory type is unknown, or an array");
  const bool is_host = side.type == CU_MEMORYTYPE_HOST;
  const CUdeviceptr base = is_host ? reinterpret_cast<CUdeviceptr>(side.host) : side.device;
  demand(!is_host || !is_on_gpu(all, base), "a GPU's memory is described as the host's");
  demand(is_host || all.find(base) != all.allocations.end() || side.type == CU_MEMORYTYPE_UNIFIED,
         "pageable memory is described as a GPU's");
  demand(copy.width > 0 && copy.height > 0 && copy.depth > 0, "the copy is empty");
  demand(side.pitch >= side.x + copy.width, "the pitch ", side.pitch, " is less than a row");
  demand(side.pitch <= static_cast<std::size_t>(all.machine.max_pitch), "the pitch ", side.pitch,
         " exceeds CU_DEVICE_ATTRIBUTE_MAX_PITCH");
  demand((copy.depth == 1 && side.height == 0) || side.height >= side.y + copy.height,
         "the height ", side.height, " is less than a slice");
  return {base + (side.z * side.height + side.y) * side.pitch + side.x, side.pitch,
          side.height * side.pitch};
}

/// A 3D copy and a 3D copy between GPUs have these members in common.
template <class Parameters>
Copy copy_of_slices(State& all, const Parameters& p) {
  require(p.srcLOD == 0 && p.dstLOD == 0, CUDA_ERROR_INVALID_VALUE, "levels of detail must be 0");
  Copy copy{.width = p.WidthInBytes, .height = p.Height, .depth = p.Depth};
  copy.to = side_of(all,
                    {p.dstMemoryType, p.dstHost, p.dstDevice, p.dstXInBytes, p.dstY, p.dstPitch,
                     p.dstZ, p.dstHeight},
                    copy);
  copy.from = side_of(all,
                      {p.srcMemoryType, p.srcHost, p.srcDevice, p.srcXInBytes, p.srcY, p.srcPitch,
                       p.srcZ, p.srcHeight},
                      copy);
  return copy;
}

void copy_between(State& all, const Copy& copy, CUcontext to_context, CUcontext from_context,
                  CUstream stream) {
  all.working();
  const auto end = [&](const Copy::Side& side, CUcontext context) -> const Allocation& {
    const Allocation* const memory = end_of_copy(all, side.first, copy.extent(side));
    require(memory != nullptr && (!memory->is_on_gpu() || memory->gpu == &all.gpu(context)),
            CUDA_ERROR_INVALID_VALUE, Hex{side.first}, " is not of the context given for it");
    check_alive(all.gpu(context));
    return *memory;
  };
  const Allocation& to = end(copy.to, to_context);
  const Allocation& from = end(copy.from, from_context);
  const bool direct = reaches(*to.gpu, from) && reaches(*from.gpu, to);
  ++all.counts[direct ? "direct peer copies" : "peer copies through the host"];
  all.counts["bytes copied"] += copy.width * copy.height * copy.depth;
  ++all.counts["copies"];
  queue_copy(*all.stream(stream), copy);
}

}  // namespace

CUresult cuMemcpyAsync(CUdeviceptr dst, CUdeviceptr src, std::size_t ByteCount, CUstream hStream) {
  return call(__func__,
              [&](State& all) { copy_in_context(all, {{dst}, {src}, ByteCount}, hStream); });
}

CUresult cuMemcpy2DAsync(const CUDA_MEMCPY2D* pCopy, CUstream hStream) {
  return call(__func__, [&, p = *pCopy](State& all) {
    Copy copy{.width = p.WidthInBytes, .height = p.Height};
    copy.to = side_of(
        all, {p.dstMemoryType, p.dstHost, p.dstDevice, p.dstXInBytes, p.dstY, p.dstPitch}, copy);
    copy.from = side_of(
        all, {p.srcMemoryType, p.srcHost, p.srcDevice, p.srcXInBytes, p.srcY, p.srcPitch}, copy);
    // Within a GPU it may fail for a pitch that cuMemAllocPitch did not give, and none here did.
    require(!is_on_gpu(all, copy.to.first) || !is_on_gpu(all, copy.from.first),
            CUDA_ERROR_INVALID_VALUE, "a 2D copy within a GPU needs pitches from cuMemAllocPitch");
    copy_in_context(all, copy, hStream);
  });
}

CUresult cuMemcpy3DAsync(const CUDA_MEMCPY3D* pCopy, CUstream hStream) {
  return call(__func__, [&](State& all) {
    require(pCopy->reserved0 == nullptr && pCopy->reserved1 == nullptr, CUDA_ERROR_INVALID_VALUE,
            "the reserved members must be 0");
    copy_in_context(all, copy_of_slices(all, *pCopy), hStream);
  });
}

CUresult cuMemcpyPeerAsync(CUdeviceptr dstDevice, CUcontext dstContext, CUdeviceptr srcDevice,
                           CUcontext srcContext, std::size_t ByteCount, CUstream hStream) {
  return call(__func__, [&](State& all) {
    copy_between(all, {{dstDevice}, {srcDevice}, ByteCount}, dstContext, srcContext, hStream);
  });
}

CUresult cuMemcpy3DPeerAsync(const CUDA_MEMCPY3D_PEER* pCopy, CUstream hStream) {
  return call(__func__, [&](State& all) {
    copy_between(all, copy_of_slices(all, *pCopy), pCopy->dstContext, pCopy->srcContext, hStream);
  });
}
