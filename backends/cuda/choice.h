// Which kernel takes a step of a converting copy, and with what arguments.
#pragma once

#include <optional>
#include <variant>
#include <vector>

#include "backends/cuda/kernels/arguments.h"

namespace tbuf::cuda {

/// In the mixed ones, a group's elements may differ in row or channel.
enum class Kernel { runs, pixels, squares, rows, mixed_rows, tiles, mixed_tiles };

struct FastKernel {
  Kernel kernel;
  std::variant<AlignedArguments, RowArguments, TileArguments> arguments;
  std::uint64_t blocks;
  std::vector<Channel> table;  ///< If not empty, the arguments need its address on the GPU.
};

/// Empty unless the step is a contiguous, aligned cast that `cast_wide` knows.
std::optional<WideArguments> as_wide_cast(const tbuf_conversion& step, Address to, Address from);

/// Empty if the step needs the general kernel: it has a 64-bit dtype or one that float32 does not
/// hold, no contiguous axis, elements that are not aligned, or stages that vary along two axes.
std::optional<FastKernel> choose_fast_kernel(const tbuf_conversion& step, Address to, Address from);

}  // namespace tbuf::cuda
