// How a thread reads and writes its groups: four neighbouring elements in one access, which is
// 16 bytes of float32, and next to those of the neighbouring threads.
#pragma once

#include <type_traits>

#include "backends/cuda/kernels/arguments.h"

namespace tbuf::cuda {

/// A thread's elements, each in the low bits of a register.
template <int groups>
using Elements = std::uint32_t[groups][group_size];

/// Calls `visit(group)`, unrolled so that arrays stay in registers.
template <int groups, class Visit>
TBUF_ON_GPU void each_group(Visit visit) {
  TBUF_UNROLL
  for (int group = 0; group < groups; ++group) visit(group);
}

template <int groups, class Visit>
TBUF_ON_GPU void each_element(Visit visit) {
  each_group<groups>([&](int group) {
    TBUF_UNROLL
    for (int element = 0; element < group_size; ++element) visit(group, element);
  });
}

struct Group {
  Address address;
  int count;  ///< Elements from there on that exist: any number, of which four at most are used.
};

/// For elements of `width` bits. A 4-bit group begins and ends on a whole byte.
template <int width>
struct GroupAccess {
  using Unit = std::conditional_t<width == 32, std::uint32_t,
                                  std::conditional_t<width == 16, std::uint16_t, std::uint8_t>>;
  using Word = std::conditional_t<width == 4, std::uint16_t, std::uint32_t>;
  using Packed = Vector<Word, divide_up(std::uint64_t{group_size} * width, 32)>;
  static constexpr unsigned bytes = sizeof(Packed);
  static constexpr std::uint32_t mask = ~std::uint32_t{0} >> (32 - width);

  /// Ignores the bits above `width`.
  TBUF_ON_GPU static Packed pack(const std::uint32_t (&bits)[group_size]) {
    if constexpr (width == 8) {
      return {pick_bytes(pick_bytes(bits[0], bits[1], 0x40), pick_bytes(bits[2], bits[3], 0x40),
                         0x5410)};
    } else if constexpr (width == 16) {
      return {pick_bytes(bits[0], bits[1], 0x5410), pick_bytes(bits[2], bits[3], 0x5410)};
    } else if constexpr (width == 32) {
      return {bits[0], bits[1], bits[2], bits[3]};
    } else {
      return {static_cast<Word>((bits[0] & mask) | (bits[1] & mask) << 4 | (bits[2] & mask) << 8 |
                                bits[3] << 12)};
    }
  }

  TBUF_ON_GPU static std::uint32_t unpack(const Packed& packed, int element) {
    if constexpr (width == 8) return pick_bytes(packed.at[0], 0, 0x4440 + element);
    return packed.at[element * width / 32] >> element * width % 32 & mask;
  }

  // `group_at(g)` gives a Group. For these two each is aligned, and exists whole or not at all.

  template <int groups, class GroupAt>
  TBUF_ON_GPU static void read_whole(Elements<groups>& bits, GroupAt group_at) {
    Packed packed[groups]{};
    each_group<groups>([&](int g) {
      if (const Group group = group_at(g); group.count > 0) packed[g] = load<Packed>(group.address);
    });
    each_element<groups>([&](int g, int e) { bits[g][e] = unpack(packed[g], e); });
  }

  template <int groups, class GroupAt>
  TBUF_ON_GPU static void write_whole(const Elements<groups>& bits, GroupAt group_at) {
    each_group<groups>([&](int g) {
      if (const Group group = group_at(g); group.count > 0) store(group.address, pack(bits[g]));
    });
  }

  // These take any groups, and fall back to one element at a time.

  template <int groups>
  TBUF_ON_GPU static void read(Elements<groups>& bits, const Group (&from)[groups]) {
    if (are_whole(from)) return read_whole(bits, [&](int g) { return from[g]; });
    each_element<groups>([&](int g, int e) {
      const bool exists = e < from[g].count;
      bits[g][e] = exists ? load<Unit>(from[g].address + e * width / 8) >> e * width % 8 & mask : 0;
    });
  }

  template <int groups>
  TBUF_ON_GPU static void write(const Elements<groups>& bits, const Group (&to)[groups]) {
    if (are_whole(to)) return write_whole(bits, [&](int g) { return to[g]; });
    each_element<groups>([&](int g, int e) {
      if (e >= to[g].count || e * width % 8 != 0) return;
      store<Unit>(to[g].address + e * width / 8,
                  width == 4 ? pack(bits[g]).at[0] >> e * 4 : bits[g][e]);
    });
  }

 private:
  template <int groups>
  TBUF_ON_GPU static bool are_whole(const Group (&all)[groups]) {
    bool whole = true;
    each_group<groups>([&](int g) {
      whole &= all[g].count <= 0 || (all[g].count >= group_size && all[g].address % bytes == 0);
    });
    return whole;
  }
};

template <class Visit>
TBUF_ON_GPU void with_access(int width, Visit visit) {
  if (width == 8) return visit(GroupAccess<8>{});
  if (width == 16) return visit(GroupAccess<16>{});
  if (width == 32) return visit(GroupAccess<32>{});
  visit(GroupAccess<4>{});
}

}  // namespace tbuf::cuda
