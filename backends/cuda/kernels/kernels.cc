// The backend's kernels. choice.cc decides which one takes a step of a converting copy.
#include <algorithm>

#include "backends/cuda/kernels/aligned.h"

namespace tbuf::cuda {
namespace {

// ---- Filling and placing bytes ----

TBUF_ON_GPU void fill(const FillArguments& arguments, Block block) {
  const Address end = arguments.to + arguments.size;
  const Address first = arguments.to / 16 * 16 + std::uint64_t{block.index} * fill_block_bytes;
  const std::uint32_t word = arguments.value * 0x01010101U;
  block.each_thread([&](unsigned thread) {
    TBUF_UNROLL
    for (unsigned offset = 0; offset < fill_block_bytes; offset += 16 * block_threads) {
      const Address at = first + offset + 16 * thread;
      if (at >= arguments.to && at + 16 <= end) {
        store(at, Vector<std::uint32_t, 4>{{word, word, word, word}});
        continue;
      }
      TBUF_NO_UNROLL
      for (Address byte = std::max(at, arguments.to); byte < std::min(at + 16, end); ++byte) {
        store(byte, arguments.value);
      }
    }
  });
}

TBUF_ON_GPU void put(const PutArguments& arguments, Block block) {
  block.each_thread([&](unsigned thread) {
    for (unsigned i = thread; i < arguments.count; i += block_threads) {
      store(arguments.to + 4 * i, arguments.words[i]);
    }
  });
}

// ---- Any step, one element at a time ----

TBUF_ON_GPU convert::Bits load_element(Address base, int width, std::int64_t index) {
  if (width == 4) return load<std::uint8_t>(base + index / 2) >> (index & 1) * 4 & 0xF;
  const unsigned size = width / 8;
  const Address at = base + index * size;
  const bool aligned = (base & (size - 1)) == 0;
  if (aligned && size == 8) return load<std::uint64_t>(at);
  if (aligned && size == 4) return load<std::uint32_t>(at);
  convert::Bits bits = 0;
  TBUF_NO_UNROLL
  for (unsigned i = 0; i < size; ++i) bits |= convert::Bits{load<std::uint8_t>(at + i)} << 8 * i;
  return bits;
}

TBUF_ON_GPU void store_element(Address base, int width, std::int64_t index, convert::Bits bits) {
  if (width == 4) {
    const Address at = base + index / 2;
    const unsigned shift = (index & 1) * 4;
    return store<std::uint8_t>(at, (load<std::uint8_t>(at) & 0xF0 >> shift) | bits << shift);
  }
  const unsigned size = width / 8;
  const Address at = base + index * size;
  const bool aligned = (base & (size - 1)) == 0;
  if (aligned && size == 8) return store<std::uint64_t>(at, bits);
  if (aligned && size == 4) return store<std::uint32_t>(at, bits);
  TBUF_NO_UNROLL
  for (unsigned i = 0; i < size; ++i) store<std::uint8_t>(at + i, bits >> 8 * i);
}

TBUF_ON_GPU convert::Recipe recipe_at(const GeneralArguments& arguments,
                                      const convert::Place& place) {
  convert::Recipe recipe = arguments.recipe;
  const auto look_up = [](const GeneralArguments::Arrays& arrays, std::int64_t index, float& first,
                          auto& second) {
    if (arrays.first == 0) return;
    first = load<float>(arrays.first + 4 * index);
    second = load<std::remove_reference_t<decltype(second)>>(arrays.second + 4 * index);
  };
  look_up(arguments.dequantize, place.dequantize, recipe.dequantize.scale,
          recipe.dequantize.zero_point);
  look_up(arguments.normalize, place.normalize, recipe.mean, recipe.factor);
  look_up(arguments.quantize, place.quantize, recipe.quantize.scale, recipe.quantize.zero_point);
  return recipe;
}

TBUF_ON_GPU void convert_general(const GeneralArguments& arguments, Block block) {
  const tbuf_conversion& step = arguments.step;
  const int from_width = convert::width_of(step.from_dtype);
  const int to_width = convert::width_of(step.to_dtype);
  const std::uint64_t first = std::uint64_t{block.index} * general_block_elements;
  const std::uint64_t end = std::min(first + general_block_elements, arguments.count);
  block.each_thread([&](unsigned thread) {
    TBUF_NO_UNROLL
    for (std::uint64_t ordinal = first + thread; ordinal < end; ordinal += block_threads) {
      const convert::Place place = convert::locate(step, ordinal);
      if (to_width == 4 && (place.to & 1) != arguments.half) continue;
      const bool reads = step.arithmetic != TBUF_ARITHMETIC_ZERO;
      const convert::Bits bits = reads ? load_element(arguments.from, from_width, place.from) : 0;
      store_element(arguments.to, to_width, place.to,
                    convert::convert_element(recipe_at(arguments, place), bits));
    }
  });
}

// ---- Rows of any length and alignment ----

template <bool mixed>
TBUF_ON_GPU void convert_in_rows(const RowArguments& arguments, Block block) {
  const Arithmetic& how = arguments.arithmetic;
  block.each_thread([&](unsigned thread) {
    Group from[thread_groups];
    Group to[thread_groups];
    Elements<thread_groups> channels;
    each_group<thread_groups>([&](int g) {
      const std::uint32_t index = block.index * block_groups + g * block_threads + thread;
      std::uint32_t row = index;
      const std::uint32_t group = arguments.row_groups.split(row);
      const Origin origin = arguments.outer.locate(row);
      const int count = index >= arguments.group_count            ? 0
                        : group + 1 == arguments.row_groups.value ? arguments.last_group_count
                                                                  : group_size;
      from[g] = {origin.from + std::uint64_t{group} * unsigned(how.from_width / 2), count};
      to[g] = {origin.to + std::uint64_t{group} * unsigned(how.to_width / 2), count};
      std::uint32_t column = group * group_size;
      channels[g][0] = mixed ? arguments.channels.split(column) : origin.channel;
    });
    if constexpr (mixed) {
      each_element<thread_groups>([&](int g, int e) {
        if (e > 0)
          channels[g][e] = channels[g][e - 1] == how.last_channel ? 0 : channels[g][e - 1] + 1;
      });
    }
    Elements<thread_groups> bits;
    with_access(how.from_width, [&](auto access) { access.read(bits, from); });
    convert_values(how, bits, [&](int g, int e) { return channels[g][mixed ? e : 0]; });
    with_access(how.to_width, [&](auto access) { access.write(bits, to); });
  });
}

// ---- Tiles of any shape and alignment ----

/// One side of one tile.
struct TileSide {
  TBUF_ON_GPU TileSide(const TileArguments::Side& side, Address origin, int width, const Tile& tile)
      : side(side),
        origin(origin),
        width(width),
        rows(side.columns_are_first_axis ? tile.second_size : tile.first_size),
        columns(side.columns_are_first_axis ? tile.first_size : tile.second_size) {}

  /// The group that begins at `slot` in this side's order, and its row and column.
  TBUF_ON_GPU Group group_at(std::uint32_t slot, std::uint32_t& row, std::uint32_t& column) const {
    row = slot;
    column = side.pitch.split(row);
    const int count = side.rows_touch   ? rows * columns - int(slot)
                      : int(row) < rows ? columns - int(column)
                                        : 0;
    return {origin + row * side.row_bytes + column * width / 8, count};
  }

  const TileArguments::Side& side;
  Address origin;
  unsigned width;
  int rows, columns;
};

/// Skips a word after every 32, which spreads a column over the banks of shared memory.
TBUF_ON_GPU std::uint32_t padded(std::uint32_t slot) { return slot + slot / 32; }

TBUF_ON_GPU std::uint32_t first_slot(int group, unsigned thread) {
  return (group * block_threads + thread) * group_size;
}

template <bool mixed>
TBUF_ON_GPU void convert_in_tiles(const TileArguments& arguments, Block block) {
  TBUF_BLOCK_SHARED std::uint32_t staged[block_elements + block_elements / 32];
  const Arithmetic& how = arguments.arithmetic;
  const Tile tile = arguments.grid.tile(block.index);

  block.each_thread([&](unsigned thread) {
    const TileSide side(arguments.from, tile.origin.from, how.from_width, tile);
    Group from[thread_groups];
    Elements<thread_groups> bits;
    std::uint32_t row = 0;
    std::uint32_t column = 0;
    each_group<thread_groups>(
        [&](int g) { from[g] = side.group_at(first_slot(g, thread), row, column); });
    with_access(how.from_width, [&](auto access) { access.read(bits, from); });
    each_element<thread_groups>(
        [&](int g, int e) { staged[padded(first_slot(g, thread)) + e] = bits[g][e]; });
  });
  block.barrier();
  block.each_thread([&](unsigned thread) {
    const TileSide side(arguments.to, tile.origin.to, how.to_width, tile);
    Group to[thread_groups];
    Elements<thread_groups> bits;
    Elements<thread_groups> channels;
    std::uint32_t row = 0;
    std::uint32_t column = 0;
    each_element<thread_groups>([&](int g, int e) {
      if (e == 0) {
        to[g] = side.group_at(first_slot(g, thread), row, column);
      } else if (++column == arguments.to.pitch.value && mixed) {
        column = 0;
        ++row;
      }
      // Elements that do not exist are converted too, so their slots and channels must be in range.
      const std::uint32_t slot =
          arguments.slot_origin + row * arguments.slot_per_row + column * arguments.slot_per_column;
      bits[g][e] = staged[padded(slot % block_elements)];
      channels[g][e] =
          std::min(how.last_channel, tile.origin.channel + row * arguments.channel_per_row +
                                         column * arguments.channel_per_column);
    });
    convert_values(how, bits, [&](int g, int e) { return channels[g][mixed ? e : 0]; });
    with_access(how.to_width, [&](auto access) { access.write(bits, to); });
  });
}

}  // namespace

TBUF_EXPORT_KERNEL(tbuf_fill, fill, FillArguments)
TBUF_EXPORT_KERNEL(tbuf_put, put, PutArguments)
TBUF_EXPORT_KERNEL(tbuf_convert_general, convert_general, GeneralArguments)
TBUF_EXPORT_KERNEL(tbuf_cast_wide, cast_wide, WideArguments)
TBUF_EXPORT_KERNEL(tbuf_convert_runs, convert_runs, AlignedArguments)
TBUF_EXPORT_KERNEL(tbuf_convert_pixels, convert_pixels, AlignedArguments)
TBUF_EXPORT_KERNEL(tbuf_convert_squares, convert_squares, AlignedArguments)
TBUF_EXPORT_KERNEL(tbuf_convert_rows, convert_in_rows<false>, RowArguments)
TBUF_EXPORT_KERNEL(tbuf_convert_mixed_rows, convert_in_rows<true>, RowArguments)
TBUF_EXPORT_KERNEL(tbuf_convert_tiles, convert_in_tiles<false>, TileArguments)
TBUF_EXPORT_KERNEL(tbuf_convert_mixed_tiles, convert_in_tiles<true>, TileArguments)

}  // namespace tbuf::cuda
