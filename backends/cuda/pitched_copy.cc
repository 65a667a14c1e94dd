#include "backends/cuda/pitched_copy.h"

#include <algorithm>
#include <optional>

#include "tbuf/abi/region.h"

namespace tbuf::cuda {
namespace {

/// The axes that one call of the driver covers.
struct DriverAxes {
  std::optional<std::uint32_t> rows;
  std::optional<std::uint32_t> slices;
  std::uint64_t runs = 1;
};

/// A pitch may not exceed the GPU's limit, and slices must lie a whole number of rows apart.
DriverAxes choose_axes(PitchedAddress to, PitchedAddress from, const tbuf_region& shape,
                       std::uint64_t max_pitch) {
  DriverAxes best;
  const auto consider = [&](const DriverAxes& axes) {
    if (axes.runs > best.runs) best = axes;
  };
  for (std::uint32_t rows = shape.rank; rows-- > 0;) {
    const std::uint64_t height = shape.counts[rows];
    if (height == 1 || std::max(to.strides[rows], from.strides[rows]) > max_pitch) continue;
    consider({rows, std::nullopt, height});
    for (std::uint32_t slices = 0; slices < rows; ++slices) {
      if (to.strides[slices] % to.strides[rows] != 0) continue;
      if (from.strides[slices] % from.strides[rows] != 0) continue;
      consider({rows, slices, height * shape.counts[slices]});
    }
  }
  return best;
}

/// The driver's descriptions of a 2D and a 3D copy have these members in common.
template <class Copy>
Copy describe_rows(PitchedAddress to, PitchedAddress from, const tbuf_region& shape,
                   std::uint32_t rows) {
  return {.srcMemoryType = CU_MEMORYTYPE_UNIFIED,
          .srcDevice = from.first,
          .srcPitch = from.strides[rows],
          .dstMemoryType = CU_MEMORYTYPE_UNIFIED,
          .dstDevice = to.first,
          .dstPitch = to.strides[rows],
          .WidthInBytes = shape.run_size,
          .Height = shape.counts[rows]};
}

template <class Copy>
Copy describe_slices(PitchedAddress to, PitchedAddress from, const tbuf_region& shape,
                     const DriverAxes& axes) {
  auto copy = describe_rows<Copy>(to, from, shape, *axes.rows);
  copy.srcHeight = axes.slices ? from.strides[*axes.slices] / copy.srcPitch : copy.Height;
  copy.dstHeight = axes.slices ? to.strides[*axes.slices] / copy.dstPitch : copy.Height;
  copy.Depth = axes.slices ? shape.counts[*axes.slices] : 1;
  return copy;
}

void queue_between_gpus(PitchedAddress to, PitchedAddress from, const tbuf_region& shape,
                        const DriverAxes& axes, CUstream stream) {
  if (!axes.rows) {
    return TBUF_CU(cuMemcpyPeerAsync, to.first, to.context, from.first, from.context,
                   shape.run_size, stream);
  }
  auto copy = describe_slices<CUDA_MEMCPY3D_PEER>(to, from, shape, axes);
  copy.srcContext = from.context;
  copy.dstContext = to.context;
  TBUF_CU(cuMemcpy3DPeerAsync, &copy, stream);
}

void queue_one_call(PitchedAddress to, PitchedAddress from, const tbuf_region& shape,
                    const DriverAxes& axes, CUstream stream) {
  if (to.context != nullptr) return queue_between_gpus(to, from, shape, axes, stream);
  if (!axes.rows) return TBUF_CU(cuMemcpyAsync, to.first, from.first, shape.run_size, stream);
  if (!axes.slices) {
    const auto copy = describe_rows<CUDA_MEMCPY2D>(to, from, shape, *axes.rows);
    return TBUF_CU(cuMemcpy2DAsync, &copy, stream);
  }
  const auto copy = describe_slices<CUDA_MEMCPY3D>(to, from, shape, axes);
  TBUF_CU(cuMemcpy3DAsync, &copy, stream);
}

}  // namespace

void queue_pitched_copy(PitchedAddress to, PitchedAddress from, const tbuf_region& shape,
                        std::uint64_t max_pitch, CUstream stream) {
  const DriverAxes axes = choose_axes(to, from, shape, max_pitch);
  tbuf_region others = shape;
  std::copy_n(to.strides, shape.rank, others.strides);
  if (axes.rows) others.counts[*axes.rows] = 1;
  if (axes.slices) others.counts[*axes.slices] = 1;
  plugin::for_each_index(others, others.rank, from.strides, [&](auto to_offset, auto from_offset) {
    queue_one_call({to.first + to_offset, to.strides, to.context},
                   {from.first + from_offset, from.strides, from.context}, shape, axes, stream);
  });
}

}  // namespace tbuf::cuda
