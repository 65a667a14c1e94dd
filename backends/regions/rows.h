#pragma once

#include <cstdint>

#include "tbuf/abi/region.h"

namespace tbuf::regions {

/// Where gaps may be included, those below this size are. It is a guess at the bytes that take a
/// driver as long as one more call would.
inline constexpr std::uint64_t cheap_gap = 16 << 10;

/// The bytes of a span, counted from the start of the object that holds them.
struct Rows {
  std::uint64_t offset;
  std::uint64_t size;                   ///< From the first byte to the last, with the gaps.
  const tbuf_region* region = nullptr;  ///< Without one there is a single row.
  /// The gaps belong to no other tensor, so nothing writes them while these rows are in use.
  bool gaps_are_padding = false;

  std::uint64_t row_size() const { return region != nullptr ? region->run_size : size; }

  /// Calls `visit(offset, other_offset)` for each row, with the second where the row lies at
  /// `other_strides`.
  template <class Visit>
  void for_each(const std::uint64_t* other_strides, Visit visit) const {
    if (region == nullptr) return visit(offset, std::uint64_t{0});
    plugin::for_each_index(*region, region->rank, other_strides,
                           [&](auto own, auto other) { visit(offset + own, other); });
  }

  /// Calls `visit(offset, size)` for ranges that cover the rows, and those gaps between them that
  /// are shorter than `gap_limit`. Rows that join along a whole axis are not visited one by one.
  template <class Visit>
  void for_each_stretch(std::uint64_t gap_limit, Visit visit) const {
    if (region == nullptr) return visit(offset, size);
    std::uint32_t rank = region->rank;
    std::uint64_t joined = region->run_size;
    for (; rank > 0 && region->strides[rank - 1] - joined < gap_limit; --rank) {
      joined += (region->counts[rank - 1] - 1) * region->strides[rank - 1];
    }
    std::uint64_t begin = 0;
    std::uint64_t end = 0;
    plugin::for_each_index(*region, rank, region->strides, [&](std::uint64_t next, std::uint64_t) {
      if (end != 0 && next - end >= gap_limit) {
        visit(offset + begin, end - begin);
        begin = next;
      }
      end = next + joined;
    });
    visit(offset + begin, end - begin);
  }

  /// Calls `visit(offset)` with a byte of each cache line that a row covers only in part. The
  /// object begins at `address`.
  template <class Visit>
  void for_each_split_line(std::uint64_t address, std::uint64_t line_size, Visit visit) const {
    std::uint64_t last_line = UINT64_MAX;
    const auto split = [&](std::uint64_t at) {
      if ((address + at) / line_size == last_line) return;
      last_line = (address + at) / line_size;
      visit(at);
    };
    for_each_stretch(1, [&](std::uint64_t first, std::uint64_t length) {
      if ((address + first) % line_size != 0) split(first);
      if ((address + first + length) % line_size != 0) split(first + length - 1);
    });
  }
};

/// Whether the span is the whole of a pitched allocation. A slice of a larger tensor, such as every
/// other row, can reach both its ends too, but then has a gap at least as long as its rows. The
/// span's memory must be one that the backend allocated.
inline bool has_only_padding(const tbuf_span& span) {
  if (span.region == nullptr || span.size != span.memory->size) return false;
  const tbuf_region& region = *span.region;
  std::uint64_t inner_size = region.run_size;
  for (std::uint32_t axis = region.rank; axis-- > 0;) {
    if (region.strides[axis] - inner_size >= region.run_size) return false;
    inner_size += (region.counts[axis] - 1) * region.strides[axis];
  }
  return true;
}

}  // namespace tbuf::regions
