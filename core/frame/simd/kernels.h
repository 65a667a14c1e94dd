// The vector loops of `preprocess`, as one table for each instruction set. Each makes one row, with
// the arithmetic of <tbuf/convert/frame_arithmetic.h>.
//
// A kernel reads no byte of a frame outside the row that it is given. Every other row is scratch
// memory, of which it may read and write `slack` elements more than it is asked for.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "core/frame/simd/byte_table.h"
#include "tbuf/convert/frame_arithmetic.h"

namespace tbuf::frame {

inline constexpr int slack = 256;

/// A vector is made of blocks of this many bytes, and a shuffle stays within each.
inline constexpr int block_bytes = 16;

/// A block holds the sums of four neighbouring output pixels, a quad. Two vectors of them are
/// packed into one block by block, so the first has the even quads and the second the odd ones.
/// Tables follow that order.
struct QuadSlot {
  constexpr QuadSlot(int quad, int blocks)
      : vector(quad / (2 * blocks) * 2 + quad % 2), block(quad % (2 * blocks) / 2) {}

  int vector;
  int block;
};

// A PairRow's shuffles put each tap into byte `tap_byte` of a 16-bit lane. One of them picks from
// so many windows at once, whose bytes it numbers in a row.
#ifdef __aarch64__
inline constexpr int tap_byte = 1;
inline constexpr int windows_in_shuffle = 4;
#else
inline constexpr int tap_byte = 0;
inline constexpr int windows_in_shuffle = 1;
#endif

constexpr int shuffles_for(int windows) { return (windows - 1) / windows_in_shuffle + 1; }

/// The taps that the pixels of a PairRow use. Only `square` reads the lower row and its weight.
enum class PairTaps {
  one,     ///< As with `nearest`, or where a side shrinks by an odd whole factor.
  row,     ///< Two in the upper row.
  square,  ///< Two in each row.
};

/// Up to two taps in each direction, in one step, with no weight below 0 and a first one above it.
/// For each quad it loads 1, 2 or 4 windows of a
/// block from both rows, and shuffles each pixel's two taps into a pair of 16-bit lanes.
struct PairRow {
  const std::uint8_t* upper;
  const std::uint8_t* lower;
  int lower_weight;
  /// From each row to the one that will take its place, which is prefetched.
  std::ptrdiff_t upper_ahead;
  std::ptrdiff_t lower_ahead;

  const std::int32_t* starts;    ///< Of the windows: [vector][window][block].
  const std::uint8_t* shuffles;  ///< For the first component: [vector][shuffle][block][16].
  const std::int16_t* weights;   ///< [vector][block][pixel][2]
  int spacing;                   ///< The bytes from one component to the next.

  std::array<std::int16_t*, 3> to;
  int width;
};

/// Any number of taps along a row, each pixel's in `chunks` groups of eight.
struct ColumnTable {
  const std::int32_t* starts;   ///< Each pixel's first tap: [vector][pixel][block].
  const std::int16_t* weights;  ///< [vector][chunk][pixel][block][8]
  int chunks;
};

using ComponentRows = std::array<const std::int16_t*, 3>;
using LevelRows = std::array<std::uint8_t*, 3>;

struct Kernels {
  const char* name;
  int blocks;  ///< In a vector.

  using PairKernel = void (*)(const PairRow& row);
  PairKernel (*blend_pairs)(int components, int windows, PairTaps used);

  /// Blends the first `size` bytes of `weights.size()` rows.
  void (*blend_rows)(const std::uint8_t* first, std::size_t pitch,
                     std::span<const std::int16_t> weights, int size, std::int16_t* to);
  /// Deals `count` groups of 2 to 4 values out to as many rows, which lie `pitch` elements apart.
  void (*deinterleave)(const std::int16_t* from, int group, int count, std::int16_t* to,
                       std::size_t pitch);
  void (*blend_columns)(const std::int16_t* from, const ColumnTable& table, int width,
                        std::int16_t* to);

  /// Clips rows of components to the range of levels, and blends them. The rows lie `pitch`
  /// elements apart in a ring of `slots`, and the first is in `slot`.
  void (*blend_clipped)(const std::int16_t* ring, std::size_t pitch, int slots, int slot,
                        std::span<const std::int16_t> weights, int width, std::int16_t* to);

  /// Rounds one component.
  void (*round_levels)(const std::int16_t* from, int width, std::uint8_t* to);
  /// The level of the sum of `scaled(component - black, factor)`.
  void (*luma_levels)(const ComponentRows& from, const std::array<int, 3>& factors, int black,
                      int width, std::uint8_t* to);
  /// To R, G and B.
  void (*yuv_levels)(const ComponentRows& from, const convert::YuvFactors& factors, int width,
                     const LevelRows& to);
  /// Replaces each level by its result.
  void (*look_up)(const ByteTable& table, std::uint8_t* levels, std::size_t count);
};

/// Those that this build has, the best first. They pair with `convert::usable_kernels` by name.
std::span<const Kernels* const> compiled_kernels();

}  // namespace tbuf::frame
