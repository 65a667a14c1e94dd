// What the host tells each kernel of kernels.cc.
#pragma once

#include "backends/cuda/kernels/kernel.h"
#include "tbuf/convert/arithmetic.h"

namespace tbuf::cuda {

/// Divides numbers below 2^31 with a multiplication.
struct Divisor {
  static constexpr Divisor of(std::uint32_t value) {
    std::uint32_t shift = 0;
    while (std::uint64_t{1} << shift < value) ++shift;
    const std::uint64_t excess = (std::uint64_t{1} << shift) - value;
    return {value, static_cast<std::uint32_t>((excess << 32) / value + 1), shift};
  }

  TBUF_PORTABLE std::uint32_t quotient(std::uint32_t number) const {
    return (static_cast<std::uint32_t>(std::uint64_t{number} * multiplier >> 32) + number) >> shift;
  }

  /// Leaves the quotient in `number`, and returns the remainder.
  TBUF_PORTABLE std::uint32_t split(std::uint32_t& number) const {
    const std::uint32_t whole = number;
    number = quotient(whole);
    return whole - number * value;
  }

  std::uint32_t value, multiplier, shift;
};

/// The most that a kernel counts, which leaves a Divisor room for a last block's idle threads.
inline constexpr std::int64_t index_limit = INT32_MAX - (1 << 16);

// ---- Filling and placing bytes ----

inline constexpr unsigned fill_block_bytes = block_threads * 4 * 16;

struct FillArguments {
  Address to;
  std::uint64_t size;
  std::uint8_t value;
};

/// Bytes that travel with the launch, which unlike a copy from the host never waits for a stream.
struct PutArguments {
  static constexpr unsigned capacity = 1000;  // A launch carries 4 KiB.

  Address to;
  std::uint32_t count;
  std::uint32_t words[capacity];
};

// ---- Any step, one element at a time ----

inline constexpr int general_thread_elements = 4;
inline constexpr unsigned general_block_elements = block_threads * general_thread_elements;

struct GeneralArguments {
  /// A stage's two arrays, or 0 if the recipe's values serve every element.
  struct Arrays {
    Address first, second;
  };

  /// An element's index is `offset + number * step`, plus `jumps[axis]` for each time that this
  /// axis has begun again before it. That takes no remainders.
  struct Walk {
    std::int64_t offset, step;
    std::int64_t jumps[TBUF_CONVERSION_MAX_RANK];
  };

  Address from, to;
  Walk from_walk, to_walk;
  int from_width, to_width;
  std::uint32_t last;  ///< The number of the step's last element.
  /// Two threads must not write one byte, so a 4-bit destination takes a launch for each half.
  unsigned half;
  bool has_arrays;
  Arrays dequantize, normalize, quantize;
  convert::Recipe recipe;
  Divisor sizes[TBUF_CONVERSION_MAX_RANK];
  tbuf_conversion step;
};

// ---- Contiguous casts between 64 bits and 32 ----

inline constexpr unsigned wide_block_pairs = block_threads * 4;

struct WideArguments {
  Address from, to;
  std::uint64_t pairs;
  tbuf_dtype from_dtype, to_dtype;
};

// ---- The common steps, four neighbouring elements at a time ----

inline constexpr int group_size = 4;
inline constexpr int thread_groups = 4;
inline constexpr unsigned block_groups = block_threads * thread_groups;
inline constexpr unsigned block_elements = block_groups * group_size;

/// The stages' numbers for one index of the axis along which they vary.
struct Channel {
  struct alignas(8) Dequantize {
    std::uint32_t offset;  ///< The zero point, plus the source's sign bit.
    float scale;
  } dequantize;
  struct alignas(8) Normalize {
    float mean, factor;
  } normalize;
  struct alignas(16) Quantize {
    float scale, reciprocal;
    float lowest, highest;  ///< The real numbers at the destination's limits.
    std::int32_t zero_point;
  } quantize;
};

/// What happens to the values. Unless they only move, they pass through float32.
struct Arithmetic {
  static constexpr unsigned inline_channels = 8;
  /// Scales from its reciprocal to it keep `divide` clear of overflow and underflow.
  static constexpr float largest_scale = 0x1p40F;

  tbuf_dtype from_dtype, to_dtype;
  int from_width, to_width;
  bool moves, from_integers, normalizes, to_integers;
  bool is_plain_unsigned;  ///< The source has no sign, scale or zero point, as pixels have none.
  bool keeps_nan;          ///< Both dtypes are floats.
  tbuf_quantization_kind rounding;
  std::uint32_t from_sign;  ///< The sign bit of a signed integer, else 0.
  std::uint32_t last_channel;
  Address table;  ///< Of the channels, if they are too many to be inline.
  Channel channels[inline_channels];
};

/// Where a row or a tile begins on both sides, and its channel.
struct Origin {
  Address from, to;
  std::uint32_t channel;
};

/// The axes round the rows or the tiles. Strides are in bytes.
struct OuterAxes {
  struct Axis {
    Divisor size;
    std::int32_t channel;
    std::int64_t from, to;

    TBUF_PORTABLE void advance(Origin& origin, std::uint32_t by) const {
      origin.from += by * from;
      origin.to += by * to;
      origin.channel += by * channel;
    }
  };

  TBUF_PORTABLE Origin locate(std::uint32_t index) const {
    Origin place = origin;
    TBUF_NO_UNROLL
    for (int axis = 0; axis < inner_count; ++axis) {
      inner[axis].advance(place, inner[axis].size.split(index));
    }
    outermost.advance(place, index);
    return place;
  }

  Origin origin;
  int inner_count;
  Axis outermost;  ///< It takes no division, and most steps have no other.
  Axis inner[TBUF_CONVERSION_MAX_RANK - 1];  ///< The innermost is first.
};

struct Tile {
  Origin origin;
  int first_size, second_size;
};

/// Gives each block a tile of two axes. The source's columns run along the first.
struct Grid {
  struct Axis {
    std::uint32_t size, tile_size;
    OuterAxes::Axis tiles;
  };

  /// With `axes` of 1, the second axis must have one element.
  template <int axes = 2>
  TBUF_PORTABLE Tile tile(std::uint32_t block) const {
    const std::uint32_t across = first.tiles.size.split(block);
    const std::uint32_t down = axes == 2 ? second.tiles.size.split(block) : 0;
    Origin origin = outer.locate(block);
    const auto enter = [&](const Axis& axis, std::uint32_t position) {
      axis.tiles.advance(origin, position);
      const std::uint32_t left = axis.size - position * axis.tile_size;
      return static_cast<int>(left < axis.tile_size ? left : axis.tile_size);
    };
    const int first_size = enter(first, across);
    const int second_size = axes == 2 ? enter(second, down) : 1;
    return {origin, first_size, second_size};
  }

  Axis first, second;
  OuterAxes outer;
};

/// A block moves so many bytes with one 128-bit access of each thread.
inline constexpr unsigned pass_bits = 12;
inline constexpr unsigned pass_bytes = 1 << pass_bits;
static_assert(pass_bytes == 16 * block_threads);

/// How one side of a tile lies in global memory. In shared memory its rows are `1 << row_bits`
/// bytes apart, which is at most a pass. A tile that is in one piece has rows of a whole pass.
struct TileLayout {
  std::int64_t row_stride, pass_stride;
  std::uint32_t row_bits;
  /// A tile is counted in patches: the groups that a thread rearranges among themselves.
  std::uint32_t patch_row_bytes, patch_rows;
  bool is_one_piece;
  bool is_wide;  ///< Its rows begin and end at multiples of 16 bytes, and not only of 4.
};

/// For the kernels of aligned.h. The grid counts patches.
struct AlignedArguments {
  Grid grid;
  TileLayout from, to;
  std::int32_t channel_step;
  bool reversed;           ///< The source's packed pixels are.
  bool channels_run_down;  ///< Along the grid's second axis.
  /// A tile of squares has this power of two of patches each way.
  std::uint32_t across_bits, down_bits;
  std::uint32_t swizzle_shift;  ///< For the destination's `SharedTile`.
  Arithmetic arithmetic;
};

/// Rows that are contiguous on both sides.
struct RowArguments {
  std::uint32_t group_count;
  Divisor row_groups;
  int last_group_count;  ///< The elements in a row's last group.
  Divisor channels;      ///< Those that take turns along a row, if any do.
  OuterAxes outer;
  Arithmetic arithmetic;
};

/// Tiles over two axes, which a block reads in the source's order and writes in the destination's.
struct TileArguments {
  /// A tile as one side stores it: rows of neighbouring columns.
  struct Side {
    bool columns_are_first_axis;
    bool rows_touch;  ///< Then a group may run on into the next row.
    Divisor pitch;    ///< Columns that the threads give to a row.
    std::int64_t row_bytes;
  };

  Grid grid;
  Side from, to;
  /// From the destination's rows and columns to the source's order in the tile, and to channels.
  std::int32_t slot_origin, slot_per_row, slot_per_column, channel_per_row, channel_per_column;
  Arithmetic arithmetic;
};

}  // namespace tbuf::cuda
