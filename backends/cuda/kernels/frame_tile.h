// What the kernels of `preprocess` have in common: a tile's taps, its levels and its stores.
#pragma once

#include <algorithm>

#include "backends/cuda/kernels/frame_arguments.h"
#include "tbuf/convert/frame_arithmetic.h"

namespace tbuf::cuda {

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

/// The taps of a tile's columns or of its rows. One that lies in the padding has none.
template <unsigned side, unsigned weight_count>
struct TileTaps {
  /// Works out those of the output's column or row `index`, which is `position` in the tile.
  TBUF_ON_GPU void place(const FrameArguments& arguments, const FrameItem::Axis& axis,
                         unsigned tile_bits, unsigned position, int index) {
    index -= axis.target_start;
    firsts[position] = 0;
    counts[position] = 0;
    weights[position] = 0;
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

  int firsts[side];
  int counts[side];
  std::int16_t weights[weight_count];  // Neighbouring positions have neighbouring weights.
};

/// base + count * size. The compiler would widen a factor outside a loop, and then multiply 64
/// bits.
TBUF_ON_GPU Address offset_by(Address base, std::uint32_t count, std::uint32_t size) {
#ifdef __CUDA_ARCH__
  Address sum;
  asm("mad.wide.u32 %0, %1, %2, %3;" : "=l"(sum) : "r"(count), "r"(size), "l"(base));
  return sum;
#else
  return base + std::uint64_t{count} * size;
#endif
}

/// Where one of a frame's three components lies.
struct ComponentBytes {
  TBUF_ON_GPU static ComponentBytes of(const FrameItem& item, int index) {
    const convert::Component at = convert::component_of(item.format, index);
    return {item.planes[at.plane] + at.offset, item.pitches[at.plane],
            static_cast<unsigned>(at.step), static_cast<unsigned>(at.x_shift),
            static_cast<unsigned>(at.y_shift)};
  }

  TBUF_ON_GPU Address column(unsigned x) const { return origin + (x >> x_shift) * step; }
  TBUF_ON_GPU int sample(Address column, unsigned y) const {
    return load<std::uint8_t>(offset_by(column, y >> y_shift, pitch));
  }

  Address origin;
  unsigned pitch, step, x_shift, y_shift;
};

/// One block's tile, of at most `side` pixels each way, with `weight_count` weights along each
/// axis.
template <unsigned side, unsigned weight_count>
class FrameTile {
 public:
  /// What the threads of a block share.
  struct Memory {
    TileTaps<side, weight_count> columns, rows;
    ComponentBytes components[3];
    std::uint32_t levels[side][side];  // Each is packed as the padding is.
  };

  TBUF_ON_GPU FrameTile(const FrameArguments& arguments, Memory& memory, std::uint32_t block)
      : arguments_(arguments),
        memory_(memory),
        left_(arguments.across.tiles.split(block) << arguments.across.tile_bits),
        top_(arguments.down.tiles.split(block) << arguments.down.tile_bits),
        width_(std::min(1U << arguments.across.tile_bits, arguments.across.size - left_)),
        height_(std::min(1U << arguments.down.tile_bits, arguments.down.size - top_)),
        item_(arguments.item_table == 0
                  ? arguments.items[block]
                  : *array_at<FrameItem>(arguments.item_table + block * sizeof(FrameItem), 1)) {}

  /// The columns, the rows and the components each have warps of their own.
  TBUF_ON_GPU void prepare(unsigned thread) const {
    const unsigned task = thread / side;
    const unsigned position = thread % side;
    if (task < 2) {
      const bool across = task == 0;
      if (position >= (across ? width_ : height_)) return;
      (across ? memory_.columns : memory_.rows)
          .place(arguments_, across ? item_.across : item_.down,
                 (across ? arguments_.across : arguments_.down).tile_bits, position,
                 static_cast<int>((across ? left_ : top_) + position));
    } else if (task == 2 && position < 3) {
      memory_.components[position] = ComponentBytes::of(item_, static_cast<int>(position));
    }
  }

  TBUF_ON_GPU unsigned width() const { return width_; }
  TBUF_ON_GPU unsigned height() const { return height_; }
  TBUF_ON_GPU const FrameItem& item() const { return item_; }
  TBUF_ON_GPU const ComponentBytes& component(int index) const { return memory_.components[index]; }
  TBUF_ON_GPU int components_needed() const {
    return convert::components_needed(item_.format, arguments_.channels);
  }
  TBUF_ON_GPU StoredTaps column_taps(unsigned column) const {
    return memory_.columns.at(arguments_.across.tile_bits, column);
  }
  TBUF_ON_GPU StoredTaps row_taps(unsigned row) const {
    return memory_.rows.at(arguments_.down.tile_bits, row);
  }

  /// The first and the last source pixel that the tile's columns blend, if any does.
  TBUF_ON_GPU bool find_source_columns(unsigned& first, unsigned& last) const {
    const int start = item_.across.target_start - static_cast<int>(left_);
    const int begin = std::max(start, 0);
    const int end = std::min(start + item_.across.target_size, static_cast<int>(width_));
    if (begin >= end) return false;
    first = memory_.columns.firsts[begin];
    last = memory_.columns.firsts[end - 1] + memory_.columns.counts[end - 1] - 1;
    return true;
  }

  TBUF_ON_GPU unsigned column_of(unsigned thread) const {
    return thread & ((1U << arguments_.across.tile_bits) - 1);
  }

  /// Calls `visit(row)` for the thread's share of its column.
  template <class Visit>
  TBUF_ON_GPU void each_row(unsigned thread, Visit visit) const {
    const unsigned bits = arguments_.across.tile_bits;
    TBUF_NO_UNROLL
    for (unsigned row = thread >> bits; row < height_; row += block_threads >> bits) visit(row);
  }

  /// Calls `visit(needed, set_pixel)`, where `set_pixel(row, column, components)` gives a pixel its
  /// levels. YUV to colour, which most frames need, has a call of its own in which no pixel
  /// branches.
  template <class Visit>
  TBUF_ON_GPU void with_colour(Visit visit) const {
    const auto as = [&](tbuf_pixel_format format, int channels) {
      const tbuf_color_space color = item_.color;
      const std::uint32_t order =
          arguments_.order == TBUF_ORDER_BGR && channels == 3 ? 0x4012 : 0x4210;
      visit(convert::components_needed(format, channels),
            [&](unsigned row, unsigned column, const convert::Pixel& components) {
              const auto [levels] =
                  convert::to_levels(components, format, color, channels, TBUF_ORDER_RGB);
              memory_.levels[row][column] =
                  pick_bytes(levels[0] + (levels[1] << 8) + (levels[2] << 16), 0, order);
            });
    };
    if (convert::is_yuv(item_.format) && arguments_.channels == 3) return as(TBUF_PIXELS_NV12, 3);
    as(item_.format, arguments_.channels);
  }

  TBUF_ON_GPU void pad(unsigned row, unsigned column) const {
    memory_.levels[row][column] = arguments_.pad;
  }

  TBUF_ON_GPU void write(unsigned thread) const {
    if (arguments_.element_size == 1) return write_as<std::uint8_t>(thread);
    if (arguments_.element_size == 2) return write_as<std::uint16_t>(thread);
    if (arguments_.element_size == 4) return write_as<std::uint32_t>(thread);
    write_as<std::uint64_t>(thread);
  }

 private:
  /// Stores the results of `count` levels. Four loads go before their stores, or each would wait
  /// for the store before it.
  template <class Element>
  TBUF_ON_GPU static void look_up_column(Address to, std::int64_t stride, Address results,
                                         const std::uint8_t* levels, unsigned level_stride,
                                         unsigned count) {
    unsigned at = 0;
    const auto move = [&]<unsigned at_once>() {
      TBUF_NO_UNROLL
      for (; count >= at_once; count -= at_once) {
        Element elements[at_once];
        TBUF_UNROLL
        for (Element& element : elements) {
          element = load<Element>(offset_by(results, levels[at], sizeof(Element)));
          at += level_stride;
        }
        TBUF_UNROLL
        for (const Element element : elements) {
          store(to, element);
          to += stride;
        }
      }
    };
    move.template operator()<4>();
    move.template operator()<1>();
  }

  /// The threads of a row take its elements in turn, whichever pixel and channel each belongs to.
  template <class Element>
  TBUF_ON_GPU void write_as(unsigned thread) const {
    const Divisor& lanes = arguments_.lanes;
    const unsigned bits = arguments_.across.tile_bits;
    const unsigned first_row = thread >> bits;
    if (first_row >= height_) return;
    const unsigned row_step = block_threads >> bits;
    const unsigned rows = ((height_ - 1 - first_row) << bits) / block_threads + 1;
    const std::int64_t stride = row_step * arguments_.down.stride;
    const Address corner =
        item_.to + (top_ + first_row) * arguments_.down.stride + left_ * arguments_.across.stride;
    TBUF_NO_UNROLL
    for (unsigned plane = 0; plane < arguments_.planes; ++plane) {
      TBUF_NO_UNROLL
      for (unsigned element = column_of(thread); element < width_ * lanes.value;
           element += 1U << bits) {
        std::uint32_t column = element;
        const unsigned lane = lanes.split(column);
        const unsigned channel = plane * lanes.value + lane;
        const Address to = corner + plane * arguments_.plane_stride +
                           column * arguments_.across.stride + lane * sizeof(Element);
        if (static_cast<int>(channel) >= arguments_.channels) {
          TBUF_NO_UNROLL
          for (unsigned i = 0; i < rows; ++i) store(to + i * stride, Element{0});
          continue;
        }
        const Address results = arguments_.results + channel * 256 * sizeof(Element);
        const auto* const levels = reinterpret_cast<const std::uint8_t*>(memory_.levels) +
                                   4 * (first_row * side + column) + channel;
        look_up_column<Element>(to, stride, results, levels, 4 * side * row_step, rows);
      }
    }
  }

  const FrameArguments& arguments_;
  Memory& memory_;
  // These are initialised in this order, as each takes its part of the block's number.
  const unsigned left_, top_, width_, height_;
  const FrameItem& item_;
};

}  // namespace tbuf::cuda
