// Copies of regions by DMA, in as few of the driver's 2D and 3D copies as their strides allow.
#pragma once

#include <cstdint>

#include "backends/cuda/driver.h"
#include "tbuf/abi/backend.h"

namespace tbuf::cuda {

/// One side of a copy: the GPU's memory or pinned memory, and the strides of the runs there.
struct PitchedAddress {
  CUdeviceptr first;
  const std::uint64_t* strides;
  CUcontext context = nullptr;  ///< Both sides of a copy between two GPUs have one.
};

/// Queues a copy of the runs that `shape` counts. Its own strides are not used, and with a rank of
/// 0 it is one run. `max_pitch` is the GPU's limit. The context must be current. This is not for
/// rows within one GPU, where cuda.h vouches only for the pitches that cuMemAllocPitch gives.
void queue_pitched_copy(PitchedAddress to, PitchedAddress from, const tbuf_region& shape,
                        std::uint64_t max_pitch, CUstream stream);

}  // namespace tbuf::cuda
