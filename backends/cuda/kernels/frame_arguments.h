// What the host tells the kernels of frame_kernels.cc.
#pragma once

#include "backends/cuda/kernels/arguments.h"
#include "tbuf/abi/preprocessing.h"

namespace tbuf::cuda {

/// A block fills one tile of an output, which has at most this many pixels each way.
inline constexpr unsigned frame_tile_side = 32;
/// A filter of two taps has little else to do, so its tiles may be larger, to share their set-up.
inline constexpr unsigned pair_tile_side = 64;
/// A block has room for this many weights along each axis, so wide filters take smaller tiles.
inline constexpr unsigned frame_tile_weights = 2048;
/// The most 32-bit words of one source row, in all its planes, that a tile of bands can depend on.
inline constexpr unsigned band_words = 256;

/// A `tbuf_preprocessing_item`, packed so that many travel with a launch.
struct FrameItem {
  struct Axis {
    std::int32_t source_size, target_size;
    std::uint16_t source_start, target_start;
  };

  Address planes[TBUF_MAX_PLANES];
  Address to;
  std::uint32_t pitches[TBUF_MAX_PLANES];
  std::uint16_t format, color;
  Axis across, down;
};

struct FrameArguments {
  static constexpr unsigned inline_items = 54;

  /// One axis of the output.
  struct Axis {
    std::int32_t size;
    std::uint32_t tile_bits;  ///< A tile's side is this power of two.
    Divisor tiles;
    std::int64_t stride;  ///< In bytes.
  };

  Axis across, down;
  tbuf_filter filter;
  bool antialias;
  tbuf_channel_order order;
  std::uint32_t pad;  ///< It has a byte for each channel, the first one lowest.

  int channels;
  unsigned element_size;
  /// A pixel has `planes` groups of `lanes` neighbouring elements. Those past its channels are 0.
  unsigned planes;
  Divisor lanes;
  std::int64_t plane_stride;  ///< In bytes.
  Address results;            ///< The table of `tbuf_preprocessing::results`.

  Address item_table;  ///< It holds the items if they are too many to be inline, and else is 0.
  FrameItem items[inline_items];
};

static_assert(sizeof(FrameArguments) <= 4096, "A launch carries 4 KiB.");

}  // namespace tbuf::cuda
