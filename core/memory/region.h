// The geometry of bytes that lie in runs, such as the rows of a pitched picture.
#pragma once

#include <compare>
#include <cstdint>
#include <memory>

#include "tbuf/abi/backend.h"

namespace tbuf::detail {

/// The shape of some runs, wherever they begin. It is null for a single run.
using RegionRef = std::shared_ptr<const tbuf_region>;

/// Some bytes of an address space: all of [begin, begin + size), or only the region's runs in it.
struct Extent {
  std::uint64_t begin;
  std::uint64_t size;
  RegionRef region{};

  /// Extents are ordered by where they begin, and are equal if they have the same shape too.
  friend std::strong_ordering operator<=>(const Extent& a, const Extent& b);
  friend bool operator==(const Extent& a, const Extent& b) { return (a <=> b) == 0; }
};

/// Whether the two share a byte. For two views of one picture, the cost does not depend on the
/// number of rows.
bool overlap(const Extent& a, const Extent& b);

/// Whether `outer` surely has all the bytes of `inner`.
bool encloses(const Extent& outer, const Extent& inner);

/// The distance from the first byte to the end of the last, for the axes from `first_axis` on.
std::uint64_t enclosing_size(const tbuf_region& region, std::uint32_t first_axis = 0);

/// The bytes in all the runs.
std::uint64_t byte_count(const tbuf_region& region);

}  // namespace tbuf::detail
