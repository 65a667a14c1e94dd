#pragma once

#include <algorithm>
#include <cstdlib>
#include <optional>
#include <span>

#include "backends/cuda/kernels/arguments.h"

namespace tbuf::cuda {

/// The step's box, from which a kernel takes its inner axes.
class StepShape {
 public:
  struct Axis {
    std::int64_t size = 1, from = 0, to = 0;  // Strides in elements.
    std::int32_t channel = 0;
  };

  StepShape(const tbuf_conversion& step, int channel_axis, Address to, Address from)
      : rank_(step.rank),
        from_{from, step.from.offset, convert::width_of(step.from_dtype)},
        to_{to, step.to.offset, convert::width_of(step.to_dtype)} {
    for (int i = 0; i < rank_; ++i) {
      axes_[i] = {step.sizes[i], step.from.strides[i], step.to.strides[i],
                  i == channel_axis ? 1 : 0};
    }
  }

  /// The destination's innermost axis that is left, or a lone element.
  Axis last() const { return rank_ > 0 ? axes_[rank_ - 1] : Axis{}; }
  Axis take_last() { return rank_ > 0 ? axes_[--rank_] : Axis{}; }

  /// Takes the axis along which the source is contiguous, turned so that the source runs forwards.
  std::optional<Axis> take_source_columns() {
    Axis* const found = std::find_if(axes_, axes_ + rank_,
                                     [](const Axis& axis) { return std::abs(axis.from) == 1; });
    if (found == axes_ + rank_) return std::nullopt;
    Axis axis = *found;
    std::copy(found + 1, axes_ + rank_--, found);
    if (axis.from > 0) return axis;
    from_.offset -= axis.size - 1;
    to_.offset += (axis.size - 1) * axis.to;
    channel_ += (axis.size - 1) * axis.channel;
    return Axis{axis.size, 1, -axis.to, -axis.channel};
  }

  void move_source(std::int64_t elements) { from_.offset += elements; }
  void move_destination(std::int64_t elements) { to_.offset += elements; }

  /// Whether every row begins at an aligned element, and 4-bit rows fill whole bytes. Each argument
  /// is the bitwise or of a side's row length and row stride.
  bool aligns_elements(std::int64_t from, std::int64_t to) const { return aligns(from, to, 1); }
  /// The same for whole groups, and whole words.
  bool aligns_groups(std::int64_t from, std::int64_t to) const {
    return aligns(from, to, group_size);
  }

  int from_width() const { return from_.width; }
  int to_width() const { return to_.width; }

  std::int64_t outer_count() const {
    std::int64_t count = 1;
    for (const Axis& axis : rest()) count *= axis.size;
    return count;
  }

  /// `axis` in steps of `step` elements.
  OuterAxes::Axis in_bytes(const Axis& axis, std::int64_t step = 1) const {
    return {Divisor::of(divide_up(axis.size, step)), static_cast<std::int32_t>(axis.channel * step),
            from_.bytes(axis.from * step), to_.bytes(axis.to * step)};
  }

  /// Tiles of so many units along each axis, where a unit is `unit` elements.
  Grid grid(const Axis& first, std::int64_t first_tile, const Axis& second,
            std::int64_t second_tile, std::int64_t unit) const {
    const auto tiled = [&](const Axis& axis, std::int64_t tile_size) {
      return Grid::Axis{static_cast<std::uint32_t>(axis.size / unit),
                        static_cast<std::uint32_t>(tile_size), in_bytes(axis, tile_size * unit)};
    };
    return {tiled(first, first_tile), tiled(second, second_tile), outer()};
  }

  OuterAxes outer() const {
    OuterAxes outer{{from_.start(), to_.start(), channel_}, std::max(rank_ - 1, 0)};
    if (rank_ > 0) outer.outermost = in_bytes(axes_[0]);
    for (int i = 0; i < outer.inner_count; ++i) outer.inner[i] = in_bytes(axes_[rank_ - 1 - i]);
    return outer;
  }

 private:
  struct Side {
    Address base;
    std::int64_t offset;
    int width;

    std::int64_t bytes(std::int64_t elements) const {
      return width == 4 ? elements / 2 : elements * (width / 8);
    }
    bool aligns(std::int64_t offsets, std::int64_t elements) const {
      const std::int64_t least = width == 4 ? 2 * elements : elements;
      return offsets % least == 0 && offset % (width == 4 ? 2 : 1) == 0 &&
             start() % bytes(least) == 0;
    }
    Address start() const { return base + bytes(offset); }
  };

  bool aligns(std::int64_t from, std::int64_t to, std::int64_t elements) const {
    for (const Axis& axis : rest()) {
      from |= axis.from;
      to |= axis.to;
    }
    return from_.aligns(from, elements) && to_.aligns(to, elements);
  }

  std::span<const Axis> rest() const { return {axes_, static_cast<std::size_t>(rank_)}; }

  Axis axes_[TBUF_CONVERSION_MAX_RANK];
  int rank_;
  Side from_, to_;
  std::uint32_t channel_ = 0;
};

}  // namespace tbuf::cuda
