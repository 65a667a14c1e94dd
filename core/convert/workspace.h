#pragma once

#include <array>
#include <cstddef>
#include <memory>

#include "core/convert/simd/kernels.h"

namespace tbuf::convert {

/// The arrays that one thread works in while it converts. They are too large for a small stack, so
/// they come from a stock on the heap.
///
/// The stock takes no lock and is never destroyed, so a forked child and a program that is exiting
/// can use it too. It allocates only when more threads convert at once than ever did before.
struct Workspace {
  static constexpr std::size_t tile_bytes = 64 << 10;
  static constexpr std::size_t parameter_count = 16 * block_size;

  /// A kernel may read to the end of the block in which a run's parameters end.
  using Parameters = std::array<float, parameter_count + block_size>;

  struct GiveBack {
    void operator()(Workspace* workspace) const noexcept;
  };
  using Lease = std::unique_ptr<Workspace, GiveBack>;

  /// The contents are arbitrary. The result is null if memory has run out.
  static Lease borrow() noexcept;

  // Each of the three stages has its own.
  alignas(cache_line) std::array<Parameters, 3> offsets;
  alignas(cache_line) std::array<Parameters, 3> scales;
  /// A tile's hops write these in turn.
  alignas(cache_line) std::byte tiles[2][tile_bytes];
};

}  // namespace tbuf::convert
