// Resizing with a wide filter, one axis after the other. Neighbouring pixels blend mostly the same
// source columns, so a block blends each column once for a row of the output, four bytes at a time
// and whatever they stand for. A band is the rows that its warps do together.
#pragma once

#include "backends/cuda/kernels/frame_tile.h"

namespace tbuf::cuda {

using WindowTile = FrameTile<frame_tile_side, frame_tile_weights>;

/// Adds `weight` times each of the word's bytes to that byte's sum.
TBUF_ON_GPU void add_weighted_bytes(int (&sums)[4], std::uint32_t word, std::int16_t weight) {
#ifdef __CUDA_ARCH__
  const std::uint32_t even = static_cast<std::uint16_t>(weight);
  const std::uint32_t odd = even << 16;
  asm("dp2a.lo.s32.u32 %0, %1, %2, %0;" : "+r"(sums[0]) : "r"(even), "r"(word));
  asm("dp2a.lo.s32.u32 %0, %1, %2, %0;" : "+r"(sums[1]) : "r"(odd), "r"(word));
  asm("dp2a.hi.s32.u32 %0, %1, %2, %0;" : "+r"(sums[2]) : "r"(even), "r"(word));
  asm("dp2a.hi.s32.u32 %0, %1, %2, %0;" : "+r"(sums[3]) : "r"(odd), "r"(word));
#else
  for (int byte = 0; byte < 4; ++byte)
    sums[byte] += weight * static_cast<int>(word >> 8 * byte & 0xFF);
#endif
}

/// It lies in shared memory. Each pitch must be whole words, and each word that holds a sample
/// readable.
class Band {
 public:
  static constexpr unsigned rows = block_threads / 32;

  /// Finds the words of a source row that the tile depends on. One thread calls it.
  TBUF_ON_GPU void prepare(const WindowTile& tile) {
    word_count_ = 0;
    unsigned first = 0;
    unsigned last = 0;
    if (!tile.find_source_columns(first, last)) return;
    const int needed = tile.components_needed();
    const auto plane_of = [&](int index) {
      return convert::component_of(tile.item().format, index).plane;
    };
    TBUF_NO_UNROLL
    for (int plane = 0; plane < TBUF_MAX_PLANES; ++plane) {
      Address low = ~Address{0};
      Address high = 0;
      TBUF_NO_UNROLL
      for (int index = 0; index < needed; ++index) {
        if (plane_of(index) != plane) continue;
        low = std::min(low, tile.component(index).column(first) / 4);
        high = std::max(high, tile.component(index).column(last) / 4);
      }
      // If the format has this plane, then the component of that number lies in it.
      strips_[plane] = {4 * (low - word_count_), tile.component(plane).pitch,
                        tile.component(plane).y_shift, word_count_};
      if (low <= high) word_count_ += high - low + 1;
    }
    TBUF_NO_UNROLL
    for (int index = 0; index < needed; ++index) {
      origins_[index] =
          static_cast<int>(tile.component(index).origin - strips_[plane_of(index)].origin);
    }
  }

  /// The first pass. Each warp blends the source's rows for one row of the band.
  TBUF_ON_GPU void blend_rows(const WindowTile& tile, unsigned top, unsigned thread) {
    constexpr int dropped = convert::weight_bits - convert::fraction_bits;
    const unsigned row = thread / 32;
    if (top + row >= tile.height()) return;
    const StoredTaps taps = tile.row_taps(top + row);
    if (taps.count() == 0) return;
    TBUF_NO_UNROLL
    for (unsigned word = thread % 32; word < word_count_; word += 32) {
      const Strip strip =
          strips_[(word >= strips_[1].first_word) + (word >= strips_[2].first_word)];
      const Address column = strip.origin + 4 * word;
      constexpr int half = 1 << (dropped - 1);
      int sums[4] = {half, half, half, half};
      StoredTaps cursor = taps;
      TBUF_UNROLL_BY_4
      for (int tap = 0; tap < taps.count(); ++tap) {
        const unsigned y = static_cast<unsigned>(taps.first() + tap) >> strip.y_shift;
        add_weighted_bytes(sums, load<std::uint32_t>(offset_by(column, y, strip.pitch)),
                           static_cast<std::int16_t>(cursor.next_weight()));
      }
      static_assert(dropped == 8, "The result is the two middle bytes of a sum.");
      const Vector<std::uint32_t, 2> blended{pick_bytes(sums[0], sums[1], 0x6521),
                                             pick_bytes(sums[2], sums[3], 0x6521)};
      void* const to = &blended_[row][4 * word];
      std::memcpy(__builtin_assume_aligned(to, sizeof blended), &blended, sizeof blended);
    }
  }

  /// The second pass. A warp takes four columns of every row, which lie in few banks each.
  TBUF_ON_GPU void blend_columns(const WindowTile& tile, unsigned top, unsigned thread) const {
    const unsigned row = thread % rows;
    const unsigned column = thread / rows;
    if (top + row >= tile.height() || column >= tile.width()) return;
    StoredTaps taps = tile.column_taps(column);
    if (taps.count() == 0 || tile.row_taps(top + row).count() == 0)
      return tile.pad(top + row, column);
    tile.with_colour([&](int needed, auto set_pixel) {
      const ComponentBytes bytes[] = {tile.component(0), tile.component(1)};
      convert::Pixel sums{};
      TBUF_UNROLL_BY_4
      for (int tap = 0; tap < taps.count(); ++tap) {
        const int weight = taps.next_weight();
        const unsigned x = taps.first() + tap;
        TBUF_UNROLL
        for (int index = 0; index < 3; ++index) {
          if (index >= needed) continue;
          // The first component has a sample for each pixel, and the other two step alike.
          const unsigned offset =
              index == 0 ? x * bytes[0].step : (x >> bytes[1].x_shift) * bytes[1].step;
          sums.values[index] += weight * blended_[row][origins_[index] + static_cast<int>(offset)];
        }
      }
      for (int& sum : sums.values) sum >>= convert::weight_bits;
      set_pixel(top + row, column, sums);
    });
  }

 private:
  /// One plane's part of the words, which are numbered through all the planes.
  struct Strip {
    Address origin;  ///< Where word 0 would be.
    unsigned pitch, y_shift, first_word;
  };

  Strip strips_[TBUF_MAX_PLANES];
  unsigned word_count_;
  int origins_[3];  // Where each component's first source pixel would be in a blended row.
  alignas(8) std::int16_t blended_[rows][4 * band_words + 4];  // Each row begins two banks later.
};

}  // namespace tbuf::cuda
