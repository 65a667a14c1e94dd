// The kernels of `preprocess`. A block fills one tile of one batch item, in three steps:
//
// 1. One thread for each of the tile's columns and rows works out its taps. Only this step divides.
// 2. The threads resize the pixels, and a warp reads neighbouring source bytes. The kernels differ
// here.
// 3. The threads store the elements in the output's own order, so a warp writes neighbouring ones.
#include "backends/cuda/kernels/frame_bands.h"

namespace tbuf::cuda {
namespace {

/// Calls `resize(tile)` for the second step.
template <class Tile, class Resize>
TBUF_ON_GPU void preprocess(const FrameArguments& arguments, Block block, Resize resize) {
  TBUF_BLOCK_SHARED typename Tile::Memory memory;
  const Tile tile(arguments, memory, block.index);
  block.each_thread([&](unsigned thread) { tile.prepare(thread); });
  block.barrier();
  resize(tile);
  block.barrier();
  block.each_thread([&](unsigned thread) { tile.write(thread); });
}

/// Gives levels to a thread's pixels, all of one column. `resized(component, row's taps)` gives a
/// value.
template <class Tile, class Resized>
TBUF_ON_GPU void resize_column(const Tile& tile, unsigned thread, Resized resized) {
  const unsigned column = tile.column_of(thread);
  const bool is_padding = tile.column_taps(column).count() == 0;
  tile.with_colour([&](int needed, auto set_pixel) {
    tile.each_row(thread, [&](unsigned row) {
      const StoredTaps down = tile.row_taps(row);
      if (is_padding || down.count() == 0) return tile.pad(row, column);
      set_pixel(row, column,
                needed == 1
                    ? convert::Pixel{{resized(0, down)}}
                    : convert::Pixel{{resized(0, down), resized(1, down), resized(2, down)}});
    });
  });
}

/// One or two taps, always taken as two, so that the loops unroll and all of a pixel's loads are in
/// flight together. It numbers its taps 0 and 1, and a lone tap repeats with a weight of 0.
struct TapPair {
  TBUF_ON_GPU explicit TapPair(const StoredTaps& taps)
      : low(taps.first()), high(low + taps.count() - 1), weight(*taps.weights) {}

  TBUF_ON_GPU static int first() { return 0; }
  TBUF_ON_GPU static int count() { return 2; }
  TBUF_ON_GPU int next_weight() {
    const int given = weight;
    weight = (1 << convert::weight_bits) - given;
    return given;
  }

  int low, high, weight;
};

/// For filters that do not clip, and blend at most two pixels each way.
TBUF_ON_GPU void preprocess_pairs(const FrameArguments& arguments, Block block) {
  using Tile = FrameTile<pair_tile_side, 2 * pair_tile_side>;
  preprocess<Tile>(arguments, block, [&](const Tile& tile) {
    block.each_thread([&](unsigned thread) {
      if (tile.column_of(thread) >= tile.width()) return;
      const TapPair across(tile.column_taps(tile.column_of(thread)));
      ComponentBytes bytes[] = {tile.component(0), tile.component(1), tile.component(2)};
      // These hold for every format, and let the compiler share the work on rows.
      bytes[0].y_shift = 0;
      bytes[2].y_shift = bytes[1].y_shift;
      Address columns[3][2];
      TBUF_UNROLL
      for (int index = 0; index < 3; ++index) {
        columns[index][0] = bytes[index].column(across.low);
        columns[index][1] = bytes[index].column(across.high);
      }
      resize_column(tile, thread, [&](int index, const StoredTaps& taps) {
        const TapPair down(taps);
        return convert::resize_component(across, down, false, [&](int x, int y) {
          return bytes[index].sample(columns[index][x], y == 0 ? down.low : down.high);
        });
      });
    });
  });
}

/// For wider filters that do not clip, if `Band` can take the frames.
TBUF_ON_GPU void preprocess_bands(const FrameArguments& arguments, Block block) {
  TBUF_BLOCK_SHARED Band band;
  preprocess<WindowTile>(arguments, block, [&](const WindowTile& tile) {
    block.each_thread([&](unsigned thread) {
      if (thread == 0) band.prepare(tile);
    });
    TBUF_NO_UNROLL
    for (unsigned top = 0; top < tile.height(); top += Band::rows) {
      block.barrier();
      block.each_thread([&](unsigned thread) { band.blend_rows(tile, top, thread); });
      block.barrier();
      block.each_thread([&](unsigned thread) { band.blend_columns(tile, top, thread); });
    }
  });
}

/// For any filter. Each pixel blends its whole window by itself.
TBUF_ON_GPU void preprocess_windows(const FrameArguments& arguments, Block block) {
  const bool clips = convert::clips_rows(arguments.filter, arguments.antialias);
  preprocess<WindowTile>(arguments, block, [&](const WindowTile& tile) {
    block.each_thread([&](unsigned thread) {
      if (tile.column_of(thread) >= tile.width()) return;
      const StoredTaps across = tile.column_taps(tile.column_of(thread));
      resize_column(tile, thread, [&](int index, const StoredTaps& down) {
        const ComponentBytes bytes = tile.component(index);
        return convert::resize_component(
            across, down, clips, [&](int x, int y) { return bytes.sample(bytes.column(x), y); });
      });
    });
  });
}

}  // namespace

TBUF_EXPORT_KERNEL(tbuf_preprocess_pairs, preprocess_pairs, FrameArguments)
TBUF_EXPORT_KERNEL(tbuf_preprocess_bands, preprocess_bands, FrameArguments)
TBUF_EXPORT_KERNEL(tbuf_preprocess_windows, preprocess_windows, FrameArguments)

}  // namespace tbuf::cuda
