#include "backends/cuda/choice.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>
#include <cstring>
#include <span>

#include "backends/cuda/step_shape.h"

namespace tbuf::cuda {
namespace {

using convert::width_of;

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

std::uint32_t sign_bit(tbuf_dtype dtype) {
  return convert::is_signed_integer(dtype) ? 1U << (width_of(dtype) - 1) : 0;
}

Arithmetic describe_arithmetic(const tbuf_conversion& step) {
  const auto is_integer = [](tbuf_dtype dtype) {
    return !convert::is_float(dtype) && dtype != TBUF_BOOLEAN;
  };
  return {.from_dtype = step.from_dtype,
          .to_dtype = step.to_dtype,
          .from_width = width_of(step.from_dtype),
          .to_width = width_of(step.to_dtype),
          .moves = step.arithmetic == TBUF_ARITHMETIC_MOVE,
          .from_integers = is_integer(step.from_dtype),
          .normalizes = step.normalize.count != 0,
          .to_integers = is_integer(step.to_dtype),
          .keeps_nan = convert::is_float(step.from_dtype) && convert::is_float(step.to_dtype),
          .rounding = step.quantize.count != 0 ? step.quantize.kind : TBUF_QUANTIZATION_NONE,
          .from_sign = sign_bit(step.from_dtype)};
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
    const float scale = recipe.quantize.scale;
    const float lowest = -static_cast<float>(sign_bit(step.to_dtype)) -
                         static_cast<float>(recipe.quantize.zero_point);
    // Tables are compared byte by byte, so the padding is cleared and then left alone.
    std::memset(&channel, 0, sizeof channel);
    channel.dequantize = {how.from_sign + recipe.dequantize.zero_point, recipe.dequantize.scale};
    channel.normalize = {recipe.mean, recipe.factor};
    channel.quantize.scale = scale;
    channel.quantize.reciprocal = 1 / scale;
    channel.quantize.lowest = lowest * scale;
    channel.quantize.highest = (lowest + range) * scale;
    channel.quantize.zero_point = recipe.quantize.zero_point;
    if (axis != no_axis) place = convert::advance(step, place, axis, 1);
  }
  return true;
}

// ---- Kernels for whole, aligned groups ----

constexpr StepShape::Axis one_group{.size = group_size};

/// A tile has so many times the elements that it would have of float32.
unsigned tile_factor(const StepShape& box) {
  return 32 / std::max({box.from_width(), box.to_width(), 8});
}

unsigned group_bytes(int width) { return width * group_size / 8; }

TileLayout in_one_piece(unsigned patch_bytes) {
  return {.row_stride = pass_bytes,
          .pass_stride = pass_bytes,
          .row_bits = pass_bits,
          .patch_row_bytes = patch_bytes,
          .patch_rows = 1,
          .is_one_piece = true};
}

/// A patch has a group in each of `patch_rows` rows, and a whole tile's rows have `row_bytes`.
TileLayout in_rows_apart(int width, unsigned patch_rows, unsigned row_bytes, std::int64_t stride) {
  return {.row_stride = stride,
          .pass_stride = stride * (pass_bytes / row_bytes),
          .row_bits = static_cast<std::uint32_t>(std::countr_zero(row_bytes)),
          .patch_row_bytes = group_bytes(width),
          .patch_rows = patch_rows};
}

/// Whether each row of each tile begins and ends at a multiple of 16 bytes, on one side. `along` is
/// the axis of that side's rows, and `stride_of` picks the side's stride.
bool is_wide(const TileLayout& layout, const Grid& grid, const Grid::Axis& along, Address origin,
             std::int64_t OuterAxes::Axis::* stride_of) {
  std::uint64_t multiples =
      origin | layout.row_stride | std::uint64_t{along.size} * layout.patch_row_bytes;
  const auto add = [&](const OuterAxes::Axis& axis) {
    if (axis.size.value > 1) multiples |= axis.*stride_of;
  };
  std::ranges::for_each(std::array{grid.first.tiles, grid.second.tiles, grid.outer.outermost}, add);
  std::ranges::for_each(grid.outer.inner, add);
  return multiples % 16 == 0;
}

std::optional<FastKernel> on_grid(Kernel kernel, const StepShape& box, const StepShape::Axis& first,
                                  const StepShape::Axis& second, AlignedArguments arguments) {
  if (std::max(first.size, second.size) / group_size > index_limit) return std::nullopt;
  const std::uint64_t blocks = std::uint64_t{arguments.grid.first.tiles.size.value} *
                               arguments.grid.second.tiles.size.value * box.outer_count();
  if (blocks > index_limit) return std::nullopt;
  const Grid& grid = arguments.grid;
  const Origin& origin = grid.outer.origin;
  const Grid::Axis& to_rows = kernel == Kernel::squares ? grid.second : grid.first;
  arguments.from.is_wide =
      is_wide(arguments.from, grid, grid.first, origin.from, &OuterAxes::Axis::from);
  arguments.to.is_wide = is_wide(arguments.to, grid, to_rows, origin.to, &OuterAxes::Axis::to);
  return FastKernel{kernel, arguments, blocks};
}

std::optional<FastKernel> in_runs(StepShape box) {
  const StepShape::Axis run = box.take_last();
  // Shorter rows would leave most of a block idle.
  const bool is_long = run.size >= block_elements / 2 || box.outer_count() == 1;
  if (run.from != 1 || run.to != 1 || run.channel != 0 || !is_long ||
      !box.aligns_groups(run.size, run.size))
    return std::nullopt;
  return on_grid(Kernel::runs, box, run, one_group,
                 {.grid = box.grid(run, std::int64_t{block_groups} * tile_factor(box), one_group, 1,
                                   group_size),
                  .from = in_one_piece(group_bytes(box.from_width())),
                  .to = in_one_piece(group_bytes(box.to_width()))});
}

std::optional<FastKernel> in_pixels(StepShape box) {
  StepShape::Axis pixels = box.take_last();
  StepShape::Axis channels = box.take_last();
  const bool to_packed = pixels.size == 3;
  if (to_packed) std::swap(pixels, channels);
  const bool from_packed = pixels.from == 3 && std::abs(channels.from) == 1;
  const bool reversed = from_packed && channels.from < 0;
  if (reversed) box.move_source(-2);
  if (channels.size != 3 || pixels.channel != 0 ||
      (to_packed ? channels.to != 1 || pixels.to != 3 : pixels.to != 1) ||
      (!from_packed && (pixels.from != 1 || channels.from == 0)) ||
      !box.aligns_groups(pixels.size | (from_packed ? 0 : channels.from),
                         pixels.size | (to_packed ? 0 : channels.to))) {
    return std::nullopt;
  }
  const OuterAxes::Axis step = box.in_bytes(channels);
  const auto layout = [](bool is_packed, int width, std::int64_t plane_stride) {
    return is_packed ? in_one_piece(3 * group_bytes(width))
                     : in_rows_apart(width, 3, pass_bytes, plane_stride);
  };
  return on_grid(Kernel::pixels, box, pixels, one_group,
                 {.grid = box.grid(pixels, std::int64_t{block_threads} * tile_factor(box),
                                   one_group, 1, group_size),
                  .from = layout(from_packed, box.from_width(), step.from),
                  .to = layout(to_packed, box.to_width(), step.to),
                  .channel_step = step.channel,
                  .reversed = reversed});
}

std::optional<FastKernel> in_squares(StepShape box) {
  const StepShape::Axis second = box.take_last();
  const std::optional<StepShape::Axis> first = box.take_source_columns();
  if (!first || second.to != 1 ||
      !box.aligns_groups(first->size | second.from, second.size | first->to))
    return std::nullopt;
  // As near to square as it can be, unless an axis is shorter than that.
  const int all_bits = std::countr_zero(block_threads * tile_factor(box));
  const auto bits_for = [](std::int64_t size) {
    return static_cast<int>(std::bit_width(static_cast<std::uint64_t>(size / group_size - 1)));
  };
  const int across_bits =
      std::min(bits_for(first->size), std::max(all_bits / 2, all_bits - bits_for(second.size)));
  const int down_bits = std::min(bits_for(second.size), all_bits - across_bits);
  // Short rows that touch are moved as one, which lets them have wide accesses too.
  const auto layout = [](int width, int bits, std::int64_t row_size, std::int64_t stride) {
    const unsigned row_bytes = group_bytes(width) << bits;
    return row_size == group_size << bits && stride == row_bytes
               ? in_one_piece(group_size * group_bytes(width))
               : in_rows_apart(width, group_size, row_bytes, stride);
  };
  const int patch_row_bits =
      std::countr_zero(group_size * group_bytes(box.to_width()) << down_bits);
  return on_grid(
      Kernel::squares, box, *first, second,
      {.grid = box.grid(*first, 1 << across_bits, second, 1 << down_bits, group_size),
       .from = layout(box.from_width(), across_bits, first->size, box.in_bytes(second).from),
       .to = layout(box.to_width(), down_bits, second.size, box.in_bytes(*first).to),
       .channel_step = first->channel + second.channel,
       .channels_run_down = second.channel != 0,
       .across_bits = static_cast<std::uint32_t>(across_bits),
       .down_bits = static_cast<std::uint32_t>(down_bits),
       .swizzle_shift = static_cast<std::uint32_t>(std::max(patch_row_bits, 7) - 4)});
}

// ---- Kernels for any alignment ----

std::optional<FastKernel> in_rows(StepShape box) {
  const StepShape::Axis columns = box.take_last();
  if (columns.from != 1 || columns.to != 1) return std::nullopt;
  const bool mixed = columns.channel != 0;
  std::int64_t length = columns.size;
  // Only their channels kept these two axes apart.
  if (mixed && box.last().from == length && box.last().to == length) length *= box.take_last().size;

  const std::uint64_t row_groups = divide_up(length, group_size);
  const std::uint64_t groups = row_groups * box.outer_count();
  if (groups > index_limit || (mixed && length > index_limit) ||
      !box.aligns_elements(length, length)) {
    return std::nullopt;
  }
  const RowArguments arguments{.group_count = static_cast<std::uint32_t>(groups),
                               .row_groups = Divisor::of(row_groups),
                               .last_group_count = static_cast<int>((length - 1) % group_size + 1),
                               .channels = Divisor::of(mixed ? columns.size : 1),
                               .outer = box.outer()};
  return FastKernel{mixed ? Kernel::mixed_rows : Kernel::rows, arguments,
                    divide_up(groups, block_groups)};
}

std::optional<FastKernel> in_tiles(StepShape box) {
  constexpr std::int64_t edge = 64;  // Of a square tile.
  if (box.last().to != 1) return std::nullopt;
  // Pixels whose channels are reversed have the same columns on both sides. All else is transposed.
  const bool mirrors = box.last().from == -1;
  const std::optional<StepShape::Axis> found = box.take_source_columns();
  if (!found || (mirrors ? found->to != -1 || found->size > edge : found->to == 1))
    return std::nullopt;
  const StepShape::Axis first = *found;
  const StepShape::Axis second = box.take_last();
  if (mirrors) box.move_destination(1 - first.size);
  const StepShape::Axis& to_columns = mirrors ? first : second;
  const StepShape::Axis& to_rows = mirrors ? second : first;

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
      !box.aligns_elements(first.size | second.from, to_columns.size | to_rows.to)) {
    return std::nullopt;
  }

  const auto from_pitch = static_cast<std::int32_t>(pitch(first_tile, from_touches));
  const std::int64_t to_pitch = pitch(mirrors ? first_tile : second_tile, to_touches);
  TileArguments arguments{
      .grid = box.grid(first, first_tile, second, second_tile, 1),
      .from = {true, from_touches, Divisor::of(from_pitch), box.in_bytes(second).from},
      .to = {mirrors, to_touches, Divisor::of(to_pitch), box.in_bytes(to_rows).to},
      .slot_origin = mirrors ? static_cast<std::int32_t>(first.size - 1) : 0,
      .slot_per_row = mirrors ? from_pitch : 1,
      .slot_per_column = mirrors ? -1 : from_pitch,
      .channel_per_row = to_rows.channel,
      .channel_per_column = mirrors ? -first.channel : second.channel};
  if (mirrors) arguments.grid.outer.origin.channel = 0;  // The destination's columns run forwards.
  const bool mixed = to_pitch % group_size != 0 || to_columns.channel != 0;
  return FastKernel{mixed ? Kernel::mixed_tiles : Kernel::tiles, arguments, blocks};
}

}  // namespace

std::optional<WideArguments> as_wide_cast(const tbuf_conversion& step, Address to, Address from) {
  const auto is_between = [&](tbuf_dtype one, tbuf_dtype other) {
    return std::minmax(step.from_dtype, step.to_dtype) == std::minmax(one, other);
  };
  const int from_size = width_of(step.from_dtype) / 8;
  const int to_size = width_of(step.to_dtype) / 8;
  const WideArguments arguments{from + step.from.offset * from_size, to + step.to.offset * to_size,
                                static_cast<std::uint64_t>(step.sizes[0] / 2), step.from_dtype,
                                step.to_dtype};
  const bool fits =
      step.arithmetic == TBUF_ARITHMETIC_CAST &&
      (is_between(TBUF_FLOAT32, TBUF_FLOAT64) || is_between(TBUF_INT32, TBUF_INT64)) &&
      step.rank == 1 && step.from.strides[0] == 1 && step.to.strides[0] == 1 &&
      step.sizes[0] % 2 == 0 && arguments.from % (2 * from_size) == 0 &&
      arguments.to % (2 * to_size) == 0;
  return fits ? std::optional(arguments) : std::nullopt;
}

std::optional<FastKernel> choose_fast_kernel(const tbuf_conversion& step, Address to,
                                             Address from) {
  const std::optional<int> channel_axis = find_channel_axis(step);
  if (!float32_serves(step) || !channel_axis) return std::nullopt;
  const StepShape box(step, *channel_axis, to, from);
  std::optional<FastKernel> kernel;
  for (const auto choose : {in_runs, in_pixels, in_squares, in_rows, in_tiles}) {
    if (!kernel) kernel = choose(box);
  }
  if (!kernel) return std::nullopt;

  Arithmetic& how = std::visit([](auto& arguments) -> Arithmetic& { return arguments.arithmetic; },
                               kernel->arguments);
  how = describe_arithmetic(step);
  const std::size_t count = *channel_axis == no_axis ? 1 : step.sizes[*channel_axis];
  how.last_channel = count - 1;
  if (count > Arithmetic::inline_channels) kernel->table.resize(count);
  const std::span channels = kernel->table.empty() ? std::span(how.channels, count) : kernel->table;
  if (!fill_channels(step, *channel_axis, how, channels)) return std::nullopt;
  how.is_plain_unsigned =
      how.from_sign == 0 && std::ranges::all_of(channels, [](const Channel& channel) {
        return channel.dequantize.offset == 0 && channel.dequantize.scale == 1;
      });
  return kernel;
}

}  // namespace tbuf::cuda
