#pragma once

#include <cstdint>
#include <cstring>

#include "backends/sim/range.h"

namespace tbuf::sim {

/// Extends `changed` over the bytes of `piece` that differ. Both pointers are to its first byte,
/// and pieces come in ascending order.
inline void add_changes(Range& changed, Range piece, const std::uint8_t* actual,
                        const std::uint8_t* expected) {
  if (std::memcmp(actual, expected, piece.size()) == 0) return;
  std::uint64_t first = 0;
  std::uint64_t end = piece.size();
  while (first < end && actual[first] == expected[first]) ++first;
  while (first < end && actual[end - 1] == expected[end - 1]) --end;
  if (first == end) return;  // Another thread has just stored the old values again.
  changed = {changed.empty() ? piece.begin + first : changed.begin, piece.begin + end};
}

}  // namespace tbuf::sim
