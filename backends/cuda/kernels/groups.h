// How a thread reads and writes its groups: four neighbouring elements in one access, which is
// 16 bytes of float32, and next to those of the neighbouring threads.
#pragma once

#include <type_traits>

#include "backends/cuda/kernels/arguments.h"

namespace tbuf::cuda {

struct Group {
  Address address;
  int count;  ///< Elements from there on that exist: any number, of which four at most are used.
};

template <class T>
using PerGroup = T[thread_groups];
template <class T>
using PerElement = T[thread_groups][group_size];

/// Calls `visit(group, element)`, unrolled so that arrays stay in registers.
template <class Visit>
TBUF_ON_GPU void each_element(Visit visit) {
  TBUF_UNROLL
  for (int group = 0; group < int{thread_groups}; ++group) {
    TBUF_UNROLL
    for (int element = 0; element < int{group_size}; ++element) visit(group, element);
  }
}

template <class Visit>
TBUF_ON_GPU void each_group(Visit visit) {
  TBUF_UNROLL
  for (int group = 0; group < int{thread_groups}; ++group) visit(group);
}

/// For elements of `width` bits. A 4-bit group begins and ends on a whole byte.
template <int width>
struct GroupAccess {
  using Unit = std::conditional_t<width == 32, std::uint32_t,
                                  std::conditional_t<width == 16, std::uint16_t, std::uint8_t>>;
  using Word = std::conditional_t<width == 4, std::uint16_t, std::uint32_t>;
  using Packed = Vector<Word, divide_up(group_size* width, 32)>;
  static constexpr std::uint32_t mask = ~std::uint32_t{0} >> (32 - width);

  TBUF_ON_GPU static bool are_whole(const PerGroup<Group>& groups) {
    bool whole = true;
    each_group([&](int g) {
      whole &= groups[g].count <= 0 ||
               (groups[g].count >= int{group_size} && groups[g].address % sizeof(Packed) == 0);
    });
    return whole;
  }

  TBUF_ON_GPU static void read(const PerGroup<Group>& groups, PerElement<std::uint32_t>& bits) {
    if (!are_whole(groups)) {
      return each_element([&](int g, int e) {
        const bool exists = e < groups[g].count;
        bits[g][e] =
            exists ? load<Unit>(groups[g].address + e * width / 8) >> e * width % 8 & mask : 0;
      });
    }
    PerGroup<Packed> packed{};
    each_group([&](int g) {
      if (groups[g].count > 0) packed[g] = load<Packed>(groups[g].address);
    });
    each_element(
        [&](int g, int e) { bits[g][e] = packed[g].at[e * width / 32] >> e * width % 32 & mask; });
  }

  /// Ignores the bits above `width`.
  TBUF_ON_GPU static void write(const PerGroup<Group>& groups,
                                const PerElement<std::uint32_t>& bits) {
    PerGroup<Packed> packed{};
    each_element([&](int g, int e) {
      packed[g].at[e * width / 32] |= (bits[g][e] & mask) << e * width % 32;
    });
    if (!are_whole(groups)) {
      return each_element([&](int g, int e) {
        if (e >= groups[g].count || e * width % 8 != 0) return;
        store<Unit>(groups[g].address + e * width / 8,
                    packed[g].at[e * width / 32] >> e * width % 32);
      });
    }
    each_group([&](int g) {
      if (groups[g].count > 0) store(groups[g].address, packed[g]);
    });
  }
};

template <class Visit>
TBUF_ON_GPU void with_access(int width, Visit visit) {
  if (width == 32) return visit(GroupAccess<32>{});
  if (width == 8) return visit(GroupAccess<8>{});
  if (width == 16) return visit(GroupAccess<16>{});
  visit(GroupAccess<4>{});
}

}  // namespace tbuf::cuda
