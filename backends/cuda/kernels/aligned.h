// Kernels for the steps that models mostly need, in which every group is whole and aligned. A block
// fetches a tile into shared memory, converts it there patch by patch, and stores it. Tiles of
// narrow elements have more patches, so that a thread always has up to 64 bytes in flight, and
// finds its addresses once for them all: a GPU has only some twenty instructions for each 8-bit
// element before memory has to wait.
#pragma once

#include <algorithm>

#include "backends/cuda/kernels/shared_tile.h"
#include "backends/cuda/kernels/values.h"

namespace tbuf::cuda {

/// Sets `bits[g][e]` to what was at `source(g, e)`, counting through the patch's groups.
template <int groups, class Source>
TBUF_ON_GPU void rearrange(Elements<groups>& bits, Source source) {
  Elements<groups> before;
  each_element<groups>([&](int g, int e) { before[g][e] = bits[g][e]; });
  each_element<groups>([&](int g, int e) {
    const int at = source(g, e);
    bits[g][e] = before[at / group_size][at % group_size];
  });
}

/// Calls `convert(tile, from, to, thread)` between fetching a block's tile and storing it. With two
/// `axes`, the destination's rows run along the second. `place` is that of `SharedTile::store_to`.
template <int passes, int axes, class Place, class Convert>
TBUF_ON_GPU void through_shared_memory(const AlignedArguments& arguments, Block block, Place place,
                                       Convert convert) {
  TBUF_BLOCK_SHARED SharedTile<passes> from;
  TBUF_BLOCK_SHARED SharedTile<passes> to;
  // The tile is found twice, so that the loads do not wait for the destination's half of that.
  block.each_thread([&](unsigned thread) {
    const Tile tile = arguments.grid.tile<axes>(block.index);
    from.fetch_from(
        TileBytes<axes>(arguments.from, tile.origin.from, tile.first_size, tile.second_size),
        thread);
  });
  const Tile tile = arguments.grid.tile<axes>(block.index);
  finish_fetching();
  block.barrier();
  block.each_thread([&](unsigned thread) { convert(tile, from, to, thread); });
  block.barrier();
  block.each_thread([&](unsigned thread) {
    const int across = axes == 2 ? tile.second_size : tile.first_size;
    const int down = axes == 2 ? tile.first_size : 1;
    to.store_to(TileBytes<axes>(arguments.to, tile.origin.to, across, down), thread, place);
  });
}

struct InOrder {
  TBUF_ON_GPU unsigned operator()(unsigned offset) const { return offset; }
};

/// Long rows that are contiguous on both sides. A patch is one group, and a thread takes four at
/// once.
TBUF_ON_GPU void convert_runs(const AlignedArguments& arguments, Block block) {
  const Arithmetic& how = arguments.arithmetic;
  const auto convert = [&](const Tile& tile, const auto& from, auto& to, unsigned thread) {
    const Channel* const channel = kept(channel_at(how, tile.origin.channel));
    TBUF_NO_UNROLL
    for (unsigned first = thread; int(first) < tile.first_size; first += block_groups) {
      const auto offset = [&](int g, unsigned bytes) {
        return (first + g * block_threads) * bytes;
      };
      Elements<thread_groups> bits;
      from.read(how.from_width, bits, offset);
      convert_values(how, bits, [&](int, int) { return channel; });
      to.write(how.to_width, bits, offset);
    }
  };
  through_shared_memory<thread_groups, 1>(arguments, block, InOrder{}, convert);
}

/// Three channels, in planes or packed as pixels. A patch is four pixels.
TBUF_ON_GPU void convert_pixels(const AlignedArguments& arguments, Block block) {
  const Arithmetic& how = arguments.arithmetic;
  const auto convert = [&](const Tile& tile, const auto& from, auto& to, unsigned thread) {
    const Channel* channels[3];
    each_group<3>([&](int g) {
      channels[g] = kept(channel_at(how, tile.origin.channel + g * arguments.channel_step));
    });
    TBUF_NO_UNROLL
    for (unsigned patch = thread; int(patch) < tile.first_size; patch += block_threads) {
      const auto in_planes = [&](int g, unsigned bytes) { return patch * bytes + g * pass_bytes; };
      const auto packed = [&](int g, unsigned bytes) { return (3 * patch + g) * bytes; };
      Elements<3> bits;
      // Each order has its own reads, which then unpack straight into the right registers.
      if (!arguments.from.is_one_piece) {
        from.read(how.from_width, bits, in_planes);
      } else if (arguments.reversed) {
        from.read(how.from_width, bits, packed);
        rearrange(bits, [](int channel, int pixel) { return 3 * pixel + 2 - channel; });
      } else {
        from.read(how.from_width, bits, packed);
        rearrange(bits, [](int channel, int pixel) { return 3 * pixel + channel; });
      }
      convert_values(how, bits, [&](int g, int) { return channels[g]; });
      if (arguments.to.is_one_piece) {
        rearrange(bits, [](int g, int e) { return (4 * g + e) % 3 * 4 + (4 * g + e) / 3; });
        to.write(how.to_width, bits, packed);
      } else {
        to.write(how.to_width, bits, in_planes);
      }
    }
  };
  through_shared_memory<3, 1>(arguments, block, InOrder{}, convert);
}

/// Transposes. A patch is four elements by four.
TBUF_ON_GPU void convert_squares(const AlignedArguments& arguments, Block block) {
  const Arithmetic& how = arguments.arithmetic;
  // Patches that lie one below another in the destination take different banks.
  const auto swizzled = [&](unsigned offset) {
    return offset ^ (offset >> arguments.swizzle_shift & 0x70);
  };
  const auto convert = [&](const Tile& tile, const auto& from, auto& to, unsigned thread) {
    const unsigned across_bits = arguments.across_bits;
    const unsigned down_bits = arguments.down_bits;
    TBUF_NO_UNROLL
    for (unsigned patch = thread; int(patch) < tile.second_size << across_bits;
         patch += block_threads) {
      const unsigned across = patch & ((1U << across_bits) - 1);
      const unsigned down = patch >> across_bits;
      Elements<4> bits;
      from.read(how.from_width, bits, [&](int g, unsigned bytes) {
        return (((4 * down + g) << across_bits) + across) * bytes;
      });
      // The values change while each group has one channel.
      const auto transpose = [&] { rearrange(bits, [](int g, int e) { return 4 * e + g; }); };
      if (!arguments.channels_run_down) transpose();
      convert_values(how, bits, [&](int g, int) {
        const unsigned row = 4 * (arguments.channels_run_down ? down : across) + g;
        return channel_at(
            how, std::min(how.last_channel, tile.origin.channel + row * arguments.channel_step));
      });
      if (arguments.channels_run_down) transpose();
      to.write(how.to_width, bits, [&](int g, unsigned bytes) {
        return swizzled((((4 * across + g) << down_bits) + down) * bytes);
      });
    }
  };
  through_shared_memory<4, 2>(arguments, block, swizzled, convert);
}

}  // namespace tbuf::cuda
