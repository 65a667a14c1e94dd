#pragma once

#include <algorithm>
#include <cstdint>

namespace tbuf::sim {

inline constexpr std::uint64_t line_size = 64;

/// The bytes from `begin` up to, but not including, `end`.
struct Range {
  std::uint64_t begin = 0;
  std::uint64_t end = 0;

  bool empty() const { return begin >= end; }
  std::uint64_t size() const { return empty() ? 0 : end - begin; }
  bool contains(std::uint64_t offset) const { return begin <= offset && offset < end; }
  bool overlaps(Range other) const { return !(*this & other).empty(); }

  /// The whole blocks that it touches.
  Range widened(std::uint64_t block) const {
    return {begin / block * block, (end + block - 1) / block * block};
  }

  friend Range operator&(Range a, Range b) {
    return {std::max(a.begin, b.begin), std::min(a.end, b.end)};
  }
  friend bool operator==(Range, Range) = default;
};

}  // namespace tbuf::sim
