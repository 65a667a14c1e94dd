// Kernels for the steps that models mostly need, in which every group is whole and aligned. They
// change layouts in registers, and find addresses once for a group, never for an element: with
// 8-bit elements a GPU has only some twenty instructions for each before memory has to wait.
#pragma once

#include <algorithm>

#include "backends/cuda/kernels/values.h"

namespace tbuf::cuda {

/// Shared memory through which a block's threads trade groups, so that neighbours write neighbours.
template <unsigned slots>
struct Exchange {
  template <int groups, class SlotOf>
  TBUF_ON_GPU void put(int width, const Elements<groups>& bits, SlotOf slot_of) {
    with_access(width, [&](auto access) {
      each_group<groups>([&](int g) {
        const auto packed = access.pack(bits[g]);
        std::memcpy(at<access.bytes>(slot_of(g)), &packed, access.bytes);
      });
    });
  }

  /// Thread t writes the destination's groups t, t + 256 and so on. `group_at` also takes a group's
  /// size in bytes.
  template <int groups, class SlotOf, class GroupAt>
  TBUF_ON_GPU void write(int width, unsigned thread, SlotOf slot_of, GroupAt group_at) {
    with_access(width, [&]<class Access>(Access) {
      each_group<groups>([&](int g) {
        const unsigned ordinal = g * block_threads + thread;
        typename Access::Packed packed;
        std::memcpy(&packed, at<Access::bytes>(slot_of(ordinal)), Access::bytes);
        if (const Group to = group_at(ordinal, Access::bytes); to.count > 0)
          store(to.address, packed);
      });
    });
  }

  template <unsigned size>
  TBUF_ON_GPU void* at(unsigned slot) {
    return __builtin_assume_aligned(bytes + slot * size, size);
  }

  alignas(16) unsigned char bytes[slots * 16];
};

/// Sets `bits[g][e]` to what was at `source(g, e)`, counting through the patch's groups.
template <int patch_groups, int groups, class Source>
TBUF_ON_GPU void rearrange(Elements<groups>& bits, Source source) {
  Elements<groups> before;
  each_element<groups>([&](int g, int e) { before[g][e] = bits[g][e]; });
  each_element<groups>([&](int g, int e) {
    const int at = source(g % patch_groups, e);
    bits[g][e] = before[g - g % patch_groups + at / group_size][at % group_size];
  });
}

/// Long rows that are contiguous on both sides. The grid's first axis counts groups.
TBUF_ON_GPU void convert_runs(const AlignedArguments& arguments, Block block) {
  constexpr int groups = run_groups / block_threads;
  const Arithmetic& how = arguments.arithmetic;
  const Tile tile = arguments.grid.tile(block.index);
  block.each_thread([&](unsigned thread) {
    const auto along = [&](Address origin, unsigned bytes) {
      return [=, first = origin + thread * bytes, left = tile.first_size - int(thread)](int g) {
        return Group{first + g * block_threads * bytes, left > g * int{block_threads}};
      };
    };
    Elements<groups> bits;
    with_access(how.from_width, [&](auto access) {
      access.read_whole(bits, along(tile.origin.from, access.bytes));
    });
    convert_values(how, bits, [&](int, int) { return tile.origin.channel; });
    with_access(how.to_width, [&](auto access) {
      access.write_whole(bits, along(tile.origin.to, access.bytes));
    });
  });
}

/// Three channels, in planes or packed as pixels. A patch is four pixels, and the grid's first axis
/// counts patches.
TBUF_ON_GPU void convert_pixels(const AlignedArguments& arguments, Block block) {
  constexpr int groups = 3 * thread_patches;
  TBUF_BLOCK_SHARED Exchange<3 * block_patches> exchange;
  const Arithmetic& how = arguments.arithmetic;
  const Tile tile = arguments.grid.tile(block.index);
  block.each_thread([&](unsigned thread) {
    const auto patch_of = [&](int g) { return g / 3 * block_threads + thread; };
    const auto along = [&](Address origin, unsigned patch_bytes, std::int64_t group_bytes) {
      return [&, origin, patch_bytes, group_bytes](int g) {
        return Group{origin + patch_of(g) * patch_bytes + g % 3 * group_bytes,
                     int(patch_of(g)) < tile.first_size};
      };
    };
    Elements<groups> bits;
    with_access(how.from_width, [&](auto access) {
      if (arguments.from_step != 0)
        return access.read_whole(bits, along(tile.origin.from, access.bytes, arguments.from_step));
      access.read_whole(bits, along(tile.origin.from, 3 * access.bytes, access.bytes));
      arguments.reversed
          ? rearrange<3>(bits, [](int channel, int pixel) { return 3 * pixel + 2 - channel; })
          : rearrange<3>(bits, [](int channel, int pixel) { return 3 * pixel + channel; });
    });
    convert_values(how, bits, [&](int g, int) {
      return tile.origin.channel + g % 3 * arguments.channel_step;
    });
    if (arguments.to_step != 0) {
      return with_access(how.to_width, [&](auto access) {
        access.write_whole(bits, along(tile.origin.to, access.bytes, arguments.to_step));
      });
    }
    rearrange<3>(bits, [](int g, int e) { return (4 * g + e) % 3 * 4 + (4 * g + e) / 3; });
    exchange.put(how.to_width, bits, [&](int g) { return 3 * patch_of(g) + g % 3; });
  });
  if (arguments.to_step != 0) return;
  block.barrier();
  block.each_thread([&](unsigned thread) {
    exchange.write<groups>(
        how.to_width, thread, [](unsigned ordinal) { return ordinal; },
        [&](unsigned ordinal, unsigned bytes) {
          return Group{tile.origin.to + ordinal * bytes, int(ordinal) < 3 * tile.first_size};
        });
  });
}

/// Transposes. A patch is four elements by four, and both of the grid's axes count patches.
TBUF_ON_GPU void convert_squares(const AlignedArguments& arguments, Block block) {
  constexpr int groups = 4 * thread_patches;
  // A slot is skipped after each four rows, which spreads a column over the banks.
  TBUF_BLOCK_SHARED Exchange<5 * block_patches> exchange;
  const Arithmetic& how = arguments.arithmetic;
  const Tile tile = arguments.grid.tile(block.index);
  const unsigned across_bits = arguments.across_bits;
  const unsigned down_bits = arguments.down_bits;
  block.each_thread([&](unsigned thread) {
    const auto across = [&](int g) {
      return (g / 4 * block_threads + thread) & ((1U << across_bits) - 1);
    };
    const auto down = [&](int g) { return (g / 4 * block_threads + thread) >> across_bits; };
    Elements<groups> bits;
    with_access(how.from_width, [&](auto access) {
      access.read_whole(bits, [&](int g) {
        const Address patch =
            tile.origin.from + across(g) * access.bytes + 4 * down(g) * arguments.from_step;
        return Group{patch + g % 4 * arguments.from_step,
                     int(across(g)) < tile.first_size && int(down(g)) < tile.second_size};
      });
    });
    // The values change while each group has one channel.
    const auto transpose = [&] { rearrange<4>(bits, [](int g, int e) { return 4 * e + g; }); };
    if (!arguments.channels_run_down) transpose();
    convert_values(how, bits, [&](int g, int) {
      const unsigned row = 4 * (arguments.channels_run_down ? down(g) : across(g)) + g % 4;
      return std::min(how.last_channel, tile.origin.channel + row * arguments.channel_step);
    });
    if (arguments.channels_run_down) transpose();
    exchange.put(how.to_width, bits, [&](int g) {
      return ((4 * across(g) + g % 4) << down_bits) + down(g) + across(g);
    });
  });
  block.barrier();
  block.each_thread([&](unsigned thread) {
    exchange.write<groups>(
        how.to_width, thread,
        [&](unsigned ordinal) { return ordinal + (ordinal >> down_bits) / 4; },
        [&](unsigned ordinal, unsigned bytes) {
          const unsigned row = ordinal >> down_bits;
          const unsigned column = ordinal & ((1U << down_bits) - 1);
          return Group{tile.origin.to + row * arguments.to_step + column * bytes,
                       int(row) < 4 * tile.first_size && int(column) < tile.second_size};
        });
  });
}

/// A contiguous cast between the 64-bit dtype and the 32-bit one of a kind.
template <tbuf_dtype from, tbuf_dtype to>
TBUF_ON_GPU void cast_pairs(const WideArguments& arguments, Block block) {
  constexpr int pairs = wide_block_pairs / block_threads;
  using From =
      Vector<std::conditional_t<convert::width_of(from) == 64, std::uint64_t, std::uint32_t>, 2>;
  using To =
      Vector<std::conditional_t<convert::width_of(to) == 64, std::uint64_t, std::uint32_t>, 2>;
  block.each_thread([&](unsigned thread) {
    const auto index = [&](int p) {
      return std::uint64_t{block.index} * wide_block_pairs + p * block_threads + thread;
    };
    From read[pairs]{};
    each_group<pairs>([&](int p) {
      if (index(p) < arguments.pairs)
        read[p] = load<From>(arguments.from + index(p) * sizeof(From));
    });
    each_group<pairs>([&](int p) {
      To written;
      each_group<2>([&](int e) { written.at[e] = convert::cast(from, to, read[p].at[e]); });
      if (index(p) < arguments.pairs) store(arguments.to + index(p) * sizeof(To), written);
    });
  });
}

TBUF_ON_GPU void cast_wide(const WideArguments& arguments, Block block) {
  const tbuf_dtype from = arguments.from_dtype;
  if (from == TBUF_FLOAT64) return cast_pairs<TBUF_FLOAT64, TBUF_FLOAT32>(arguments, block);
  if (from == TBUF_FLOAT32) return cast_pairs<TBUF_FLOAT32, TBUF_FLOAT64>(arguments, block);
  if (from == TBUF_INT64) return cast_pairs<TBUF_INT64, TBUF_INT32>(arguments, block);
  cast_pairs<TBUF_INT32, TBUF_INT64>(arguments, block);
}

}  // namespace tbuf::cuda
