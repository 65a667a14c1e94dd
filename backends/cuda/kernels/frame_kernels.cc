// The kernels of `preprocess`. A block fills one tile of one batch item, in three steps:
//
// 1. One thread for each of the tile's columns and rows works out its taps. Only this step divides.
// 2. Each thread resizes a few pixels of one column, so a warp reads neighbouring source bytes.
// 3. The threads store the elements in the output's own order, so a warp writes neighbouring ones.
#include <algorithm>
#include <type_traits>

#include "backends/cuda/kernels/frame_arguments.h"
#include "tbuf/convert/frame_arithmetic.h"

namespace tbuf::cuda {
namespace {

/// A cursor into `TileTaps`, for `convert::resize_component`.
struct StoredTaps {
  TBUF_ON_GPU int first() const { return first_pixel; }
  TBUF_ON_GPU int count() const { return tap_count; }
  TBUF_ON_GPU int next_weight() {
    const int weight = *weights;
    weights += weight_stride;
    return weight;
  }

  int first_pixel, tap_count;
  const std::int16_t* weights;
  unsigned weight_stride;
};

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

TBUF_ON_GPU int pixel_of(const StoredTaps& /*taps*/, int tap) { return tap; }
TBUF_ON_GPU int pixel_of(const TapPair& pair, int tap) { return tap == 0 ? pair.low : pair.high; }

/// The taps of a tile's columns or of its rows. One that lies in the padding has none.
struct TileTaps {
  /// Works out those of the output's column or row `index`, which is `position` in the tile.
  TBUF_ON_GPU void place(const FrameArguments& arguments, const FrameItem::Axis& axis,
                         unsigned tile_bits, unsigned position, int index) {
    index -= axis.target_start;
    counts[position] = 0;
    if (index < 0 || index >= axis.target_size) return;
    convert::Taps taps(arguments.filter, arguments.antialias, axis.source_size, axis.target_size,
                       index);
    firsts[position] = axis.source_start + taps.first();
    counts[position] = taps.count();
    TBUF_NO_UNROLL
    for (int tap = 0; tap < taps.count(); ++tap) {
      weights[(tap << tile_bits) + position] = static_cast<std::int16_t>(taps.next_weight());
    }
  }

  TBUF_ON_GPU StoredTaps at(unsigned tile_bits, unsigned position) const {
    return {firsts[position], counts[position], &weights[position], 1U << tile_bits};
  }

  int firsts[frame_tile_side];
  int counts[frame_tile_side];
  std::int16_t weights[frame_tile_weights];  // Neighbouring positions have neighbouring weights.
};

/// Where one of a frame's three components lies.
struct ComponentBytes {
  TBUF_ON_GPU static ComponentBytes of(const FrameItem& item, int index) {
    const convert::Component at = convert::component_of(item.format, index);
    return {item.planes[at.plane] + at.offset, item.pitches[at.plane],
            static_cast<unsigned>(at.step), static_cast<unsigned>(at.x_shift),
            static_cast<unsigned>(at.y_shift)};
  }

  TBUF_ON_GPU int sample(unsigned x, unsigned y) const {
    return load<std::uint8_t>(origin + (x >> x_shift) * step + std::uint64_t{y >> y_shift} * pitch);
  }

  Address origin;
  unsigned pitch, step, x_shift, y_shift;
};

/// What the threads of a block share.
struct TileMemory {
  TileTaps columns, rows;
  ComponentBytes components[3];
  std::uint32_t levels[frame_tile_side][frame_tile_side];  // Each is packed as the padding is.
};

/// One block's work. `Taps` is `StoredTaps`, or `TapPair` if no pixel has more than two each way
/// and the filter does not clip.
template <class Taps>
class FrameTile {
 public:
  TBUF_ON_GPU FrameTile(const FrameArguments& arguments, TileMemory& memory, std::uint32_t block)
      : arguments_(arguments),
        memory_(memory),
        left_(arguments.across.tiles.split(block) << arguments.across.tile_bits),
        top_(arguments.down.tiles.split(block) << arguments.down.tile_bits),
        width_(std::min(1U << arguments.across.tile_bits, arguments.across.size - left_)),
        height_(std::min(1U << arguments.down.tile_bits, arguments.down.size - top_)),
        item_(arguments.item_table == 0
                  ? arguments.items[block]
                  : *array_at<FrameItem>(arguments.item_table + block * sizeof(FrameItem), 1)) {}

  /// The columns, the rows and the components each have a warp.
  TBUF_ON_GPU void prepare(unsigned thread) const {
    const unsigned warp = thread / frame_tile_side;
    const unsigned position = thread % frame_tile_side;
    if (warp < 2) {
      const bool across = warp == 0;
      if (position >= (across ? width_ : height_)) return;
      (across ? memory_.columns : memory_.rows)
          .place(arguments_, across ? item_.across : item_.down,
                 (across ? arguments_.across : arguments_.down).tile_bits, position,
                 static_cast<int>((across ? left_ : top_) + position));
    } else if (warp == 2 && position < 3) {
      memory_.components[position] = ComponentBytes::of(item_, static_cast<int>(position));
    }
  }

  TBUF_ON_GPU void resize(unsigned thread) const {
    const unsigned column = column_of(thread);
    if (column >= width_) return;
    const tbuf_pixel_format format = item_.format;
    const tbuf_color_space color = item_.color;
    const bool clips = std::is_same_v<Taps, StoredTaps> &&
                       convert::clips_rows(arguments_.filter, arguments_.antialias);
    const ComponentBytes bytes[] = {memory_.components[0], memory_.components[1],
                                    memory_.components[2]};
    each_row(thread, [&](unsigned row) {
      if (memory_.columns.counts[column] == 0 || memory_.rows.counts[row] == 0) {
        memory_.levels[row][column] = arguments_.pad;
        return;
      }
      const Taps across(memory_.columns.at(arguments_.across.tile_bits, column));
      const Taps down(memory_.rows.at(arguments_.down.tile_bits, row));
      const auto resized = [&](const ComponentBytes& component) {
        return convert::resize_component(across, down, clips, [&](int x, int y) {
          return component.sample(pixel_of(across, x), pixel_of(down, y));
        });
      };
      const convert::Pixel components =
          convert::components_needed(format, arguments_.channels) == 1
              ? convert::Pixel{{resized(bytes[0])}}
              : convert::Pixel{{resized(bytes[0]), resized(bytes[1]), resized(bytes[2])}};
      const auto [levels] =
          convert::to_levels(components, format, color, arguments_.channels, arguments_.order);
      memory_.levels[row][column] = levels[0] | levels[1] << 8 | levels[2] << 16;
    });
  }

  TBUF_ON_GPU void write(unsigned thread) const {
    if (arguments_.element_size == 1) return write_as<std::uint8_t>(thread);
    if (arguments_.element_size == 2) return write_as<std::uint16_t>(thread);
    if (arguments_.element_size == 4) return write_as<std::uint32_t>(thread);
    write_as<std::uint64_t>(thread);
  }

 private:
  TBUF_ON_GPU unsigned column_of(unsigned thread) const {
    return thread & ((1U << arguments_.across.tile_bits) - 1);
  }

  template <class Visit>
  TBUF_ON_GPU void each_row(unsigned thread, Visit visit) const {
    const unsigned bits = arguments_.across.tile_bits;
    TBUF_NO_UNROLL
    for (unsigned row = thread >> bits; row < height_; row += block_threads >> bits) visit(row);
  }

  /// The threads of a row take its elements in turn, whichever pixel and channel each belongs to.
  template <class Element>
  TBUF_ON_GPU void write_as(unsigned thread) const {
    const Divisor& lanes = arguments_.lanes;
    const Address corner =
        item_.to + top_ * arguments_.down.stride + left_ * arguments_.across.stride;
    TBUF_NO_UNROLL
    for (unsigned plane = 0; plane < arguments_.planes; ++plane) {
      TBUF_NO_UNROLL
      for (unsigned element = column_of(thread); element < width_ * lanes.value;
           element += 1U << arguments_.across.tile_bits) {
        std::uint32_t column = element;
        const unsigned lane = lanes.split(column);
        const unsigned channel = plane * lanes.value + lane;
        const Address to = corner + plane * arguments_.plane_stride +
                           column * arguments_.across.stride + lane * sizeof(Element);
        const Address results = arguments_.results + channel * 256 * sizeof(Element);
        each_row(thread, [&](unsigned row) {
          Element bits = 0;
          if (static_cast<int>(channel) < arguments_.channels) {
            const unsigned level = memory_.levels[row][column] >> 8 * channel & 0xFF;
            bits = load<Element>(results + level * sizeof(Element));
          }
          store(to + row * arguments_.down.stride, bits);
        });
      }
    }
  }

  const FrameArguments& arguments_;
  TileMemory& memory_;
  // These are initialised in this order, as each takes its part of the block's number.
  const unsigned left_, top_, width_, height_;
  const FrameItem& item_;
};

template <class Taps>
TBUF_ON_GPU void preprocess(const FrameArguments& arguments, Block block) {
  TBUF_BLOCK_SHARED TileMemory memory;
  const FrameTile<Taps> tile(arguments, memory, block.index);
  block.each_thread([&](unsigned thread) { tile.prepare(thread); });
  block.barrier();
  block.each_thread([&](unsigned thread) { tile.resize(thread); });
  block.barrier();
  block.each_thread([&](unsigned thread) { tile.write(thread); });
}

}  // namespace

TBUF_EXPORT_KERNEL(tbuf_preprocess_pairs, preprocess<TapPair>, FrameArguments)
TBUF_EXPORT_KERNEL(tbuf_preprocess_windows, preprocess<StoredTaps>, FrameArguments)

}  // namespace tbuf::cuda
