#include "backends/cuda/choice.h"

#include <algorithm>
#include <cstdlib>
#include <span>

namespace tbuf::cuda {
namespace {

using convert::width_of;

constexpr std::int64_t index_limit = INT32_MAX - block_elements;  // Of a Divisor's numbers.
constexpr int no_axis = -1;

// ---- Values ----

/// The one axis along which the stages vary, `no_axis` if none does, or empty if several do.
std::optional<int> find_channel_axis(const tbuf_conversion& step) {
  int found = no_axis;
  for (int axis = 0; axis < step.rank; ++axis) {
    const convert::Place moved = convert::advance(step, {}, axis, 1);
    if (moved.dequantize == 0 && moved.normalize == 0 && moved.quantize == 0) continue;
    if (found != no_axis) return std::nullopt;
    found = axis;
  }
  return found;
}

bool float32_serves(const tbuf_conversion& step) {
  if (step.arithmetic == TBUF_ARITHMETIC_ZERO || step.arithmetic == TBUF_ARITHMETIC_FLOAT64)
    return false;
  if (step.arithmetic == TBUF_ARITHMETIC_MOVE) return width_of(step.from_dtype) <= 32;
  const auto is_held = [](tbuf_dtype dtype) {
    return dtype == TBUF_FLOAT32 || width_of(dtype) <= 16;
  };
  // An int32 is rounded to float32, which is right only where the step does that too.
  const bool rounds_first =
      step.arithmetic == TBUF_ARITHMETIC_FLOAT32 || step.to_dtype == TBUF_FLOAT32;
  return is_held(step.to_dtype) &&
         (is_held(step.from_dtype) || (step.from_dtype == TBUF_INT32 && rounds_first &&
                                       step.arithmetic != TBUF_ARITHMETIC_SHIFT));
}

bool is_moderate(const convert::Recipe::Scale& stage, tbuf_dtype dtype) {
  return stage.scale <= Arithmetic::largest_scale && stage.scale >= 1 / Arithmetic::largest_scale &&
         std::abs(std::int64_t{stage.zero_point}) <= (width_of(dtype) == 32 ? 0 : 1 << 16);
}

Arithmetic describe_arithmetic(const tbuf_conversion& step) {
  const auto sign_bit = [](tbuf_dtype dtype) {
    return convert::is_signed_integer(dtype) ? 1U << (width_of(dtype) - 1) : 0;
  };
  return {.from_dtype = step.from_dtype,
          .to_dtype = step.to_dtype,
          .from_width = width_of(step.from_dtype),
          .to_width = width_of(step.to_dtype),
          .moves = step.arithmetic == TBUF_ARITHMETIC_MOVE,
          .normalizes = step.normalize.count != 0,
          .quantizes = step.quantize.count != 0,
          .ties_upward = step.quantize.kind == TBUF_QUANTIZATION_FIX_POINT,
          .from_sign = sign_bit(step.from_dtype),
          .to_lowest = -static_cast<float>(sign_bit(step.to_dtype))};
}

/// False if a scale or a zero point is too extreme for values.h.
bool fill_channels(const tbuf_conversion& step, int axis, const Arithmetic& how,
                   std::span<Channel> channels) {
  const auto range = static_cast<float>(convert::low_bits(how.to_width));
  convert::Place place = convert::origin(step);
  for (Channel& channel : channels) {
    const convert::Recipe recipe = convert::recipe_at(step, place);
    if (!is_moderate(recipe.dequantize, step.from_dtype) ||
        !is_moderate(recipe.quantize, step.to_dtype))
      return false;
    const float lowest = how.to_lowest - static_cast<float>(recipe.quantize.zero_point);
    channel = {{how.from_sign + recipe.dequantize.zero_point, recipe.dequantize.scale},
               {recipe.mean, recipe.factor},
               {recipe.quantize.scale, 1 / recipe.quantize.scale, lowest, lowest + range}};
    if (axis != no_axis) place = convert::advance(step, place, axis, 1);
  }
  return true;
}

// ---- Places ----

/// The step's box, from which a kernel takes its inner axes.
class Box {
 public:
  struct Axis {
    std::int64_t size = 1, from = 0, to = 0;  // Strides in elements.
    std::int32_t channel = 0;
  };

  Box(const tbuf_conversion& step, int channel_axis, Address to, Address from)
      : rank_(step.rank),
        from_{from, step.from.offset, width_of(step.from_dtype)},
        to_{to, step.to.offset, width_of(step.to_dtype)} {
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

  void move_destination(std::int64_t elements) { to_.offset += elements; }

  /// Whether every row begins at an aligned element, and 4-bit rows fill whole bytes. Each pair is
  /// a side's row length and row stride.
  bool has_aligned_rows(std::int64_t from_length, std::int64_t from_stride, std::int64_t to_length,
                        std::int64_t to_stride) const {
    std::int64_t from_bits = from_.offset | from_length | from_stride;
    std::int64_t to_bits = to_.offset | to_length | to_stride;
    for (const Axis& axis : rest()) {
      from_bits |= axis.from;
      to_bits |= axis.to;
    }
    return from_.aligns(from_bits) && to_.aligns(to_bits);
  }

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

  OuterAxes outer() const {
    OuterAxes outer{
        {from_.base + from_.bytes(from_.offset), to_.base + to_.bytes(to_.offset), channel_},
        rank_};
    for (int i = 0; i < rank_; ++i) outer.axes[i] = in_bytes(axes_[rank_ - 1 - i]);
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
    bool aligns(std::int64_t offsets) const {
      return width == 4 ? offsets % 2 == 0 : base % (width / 8) == 0;
    }
  };

  std::span<const Axis> rest() const { return {axes_, static_cast<std::size_t>(rank_)}; }

  Axis axes_[TBUF_CONVERSION_MAX_RANK];
  int rank_;
  Side from_, to_;
  std::uint32_t channel_ = 0;
};

std::optional<FastKernel> in_rows(Box box) {
  const Box::Axis columns = box.take_last();
  if (columns.from != 1 || columns.to != 1) return std::nullopt;
  const bool mixed = columns.channel != 0;
  std::int64_t length = columns.size;
  // Only their channels kept these two axes apart.
  if (mixed && box.last().from == length && box.last().to == length) length *= box.take_last().size;

  const std::uint64_t row_groups = divide_up(length, group_size);
  const std::uint64_t groups = row_groups * box.outer_count();
  if (groups > index_limit || (mixed && length > index_limit) ||
      !box.has_aligned_rows(length, 0, length, 0)) {
    return std::nullopt;
  }
  const RowArguments arguments{.group_count = static_cast<std::uint32_t>(groups),
                               .row_groups = Divisor::of(row_groups),
                               .last_group_count = static_cast<int>((length - 1) % group_size + 1),
                               .channels = Divisor::of(mixed ? columns.size : 1),
                               .outer = box.outer()};
  return FastKernel{arguments, divide_up(groups, block_groups), mixed};
}

std::optional<FastKernel> in_tiles(Box box) {
  constexpr std::int64_t edge = 64;  // Of a square tile.
  if (box.last().to != 1) return std::nullopt;
  // Pixels whose channels are reversed have the same columns on both sides. All else is transposed.
  const bool mirrors = box.last().from == -1;
  const std::optional<Box::Axis> found = box.take_source_columns();
  if (!found || (mirrors ? found->to != -1 || found->size > edge : found->to == 1))
    return std::nullopt;
  const Box::Axis first = *found;
  const Box::Axis second = box.take_last();
  if (mirrors) box.move_destination(1 - first.size);
  const Box::Axis& to_columns = mirrors ? first : second;
  const Box::Axis& to_rows = mirrors ? second : first;

  const bool from_touches = first.size <= edge && second.from == first.size;
  const bool to_touches = to_columns.size <= edge && to_rows.to == to_columns.size;
  const auto pitch = [](std::int64_t columns, bool touches) -> std::int64_t {
    return touches ? columns : divide_up(columns, group_size) * group_size;
  };
  // A short axis lets the tile grow along the other, by whole warps.
  const auto grown = [](std::int64_t short_pitch) {
    return block_elements / short_pitch / 32 * 32;
  };
  std::int64_t first_tile = std::min(first.size, edge);
  std::int64_t second_tile = std::min(second.size, edge);
  if (first.size < edge && (mirrors || first.size <= second.size)) {
    second_tile =
        std::min(second.size, grown(pitch(first.size, from_touches && (!mirrors || to_touches))));
  } else if (second.size < edge && !mirrors) {
    first_tile = std::min(first.size, grown(pitch(second.size, to_touches)));
  }
  const std::uint64_t blocks =
      divide_up(first.size, first_tile) * divide_up(second.size, second_tile) * box.outer_count();
  if (std::max<std::uint64_t>({blocks, std::uint64_t(first.size), std::uint64_t(second.size)}) >
          index_limit ||
      !box.has_aligned_rows(first.size, second.from, to_columns.size, to_rows.to)) {
    return std::nullopt;
  }

  const auto from_pitch = static_cast<std::int32_t>(pitch(first_tile, from_touches));
  const std::int64_t to_pitch = pitch(mirrors ? first_tile : second_tile, to_touches);
  TileArguments arguments{
      .first = {std::uint32_t(first.size), std::uint32_t(first_tile),
                box.in_bytes(first, first_tile)},
      .second = {std::uint32_t(second.size), std::uint32_t(second_tile),
                 box.in_bytes(second, second_tile)},
      .from = {true, from_touches, Divisor::of(from_pitch), box.in_bytes(second).from},
      .to = {mirrors, to_touches, Divisor::of(to_pitch), box.in_bytes(to_rows).to},
      .slot_origin = mirrors ? static_cast<std::int32_t>(first.size - 1) : 0,
      .slot_per_row = mirrors ? from_pitch : 1,
      .slot_per_column = mirrors ? -1 : from_pitch,
      .channel_per_row = to_rows.channel,
      .channel_per_column = mirrors ? -first.channel : second.channel,
      .outer = box.outer()};
  if (mirrors) arguments.outer.origin.channel = 0;  // The destination's columns run forwards.
  return FastKernel{arguments, blocks, to_pitch % group_size != 0 || to_columns.channel != 0};
}

}  // namespace

std::optional<FastKernel> choose_fast_kernel(const tbuf_conversion& step, Address to,
                                             Address from) {
  const std::optional<int> channel_axis = find_channel_axis(step);
  if (!float32_serves(step) || !channel_axis) return std::nullopt;
  const Box box(step, *channel_axis, to, from);
  std::optional<FastKernel> kernel = in_rows(box);
  if (!kernel) kernel = in_tiles(box);
  if (!kernel) return std::nullopt;

  Arithmetic& how = std::visit([](auto& arguments) -> Arithmetic& { return arguments.arithmetic; },
                               kernel->arguments);
  how = describe_arithmetic(step);
  const std::size_t count = *channel_axis == no_axis ? 1 : step.sizes[*channel_axis];
  how.last_channel = count - 1;
  if (count > Arithmetic::inline_channels) kernel->table.resize(count);
  const std::span channels = kernel->table.empty() ? std::span(how.channels, count) : kernel->table;
  if (!fill_channels(step, *channel_axis, how, channels)) return std::nullopt;
  return kernel;
}

}  // namespace tbuf::cuda
