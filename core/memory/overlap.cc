#include "core/memory/overlap.h"

#include <algorithm>

namespace tbuf::detail {
namespace {

/// Up to this many pieces on one side, comparing all pairs is quicker than sorting.
constexpr std::size_t few_pieces = 16;

/// Whether two pieces of these sizes, gaps included, reach a common byte by any of their addresses.
bool meet(const Piece& a, std::uint64_t a_size, const Piece& b, std::uint64_t b_size) {
  bool found = false;
  a.memory->for_each_address([&](const AddressSpaceId& a_space, std::uint64_t a_base) {
    b.memory->for_each_address([&](const AddressSpaceId& b_space, std::uint64_t b_base) {
      const std::uint64_t a_begin = a_base + a.offset;
      const std::uint64_t b_begin = b_base + b.offset;
      found |= (a_begin - b_begin < b_size || b_begin - a_begin < a_size) && a_space == b_space;
    });
  });
  return found;
}

/// Calls `look_closer(i, j)` for the pieces of `a` and `b` that meet, until it returns true.
template <class Test>
bool any_pair(const Placement& a, const Placement& b, Test look_closer) {
  // The pieces of one tensor are all of one size.
  const std::uint64_t a_size = a.piece_size();
  const std::uint64_t b_size = b.piece_size();
  if (a_size == 0 || b_size == 0) return false;
  const auto test = [&](std::size_t i, std::size_t j) {
    return meet(a.pieces[i], a_size, b.pieces[j], b_size) && look_closer(i, j);
  };
  if (std::min(a.pieces.size(), b.pieces.size()) <= few_pieces) {
    for (std::size_t i = 0; i < a.pieces.size(); ++i) {
      for (std::size_t j = 0; j < b.pieces.size(); ++j) {
        if (test(i, j)) return true;
      }
    }
    return false;
  }
  std::vector<std::tuple<AddressSpaceId, std::uint64_t, std::size_t>> sorted;
  for (std::size_t j = 0; j < b.pieces.size(); ++j) {
    b.piece_span(j).for_each_extent([&](const AddressSpaceId& space, const Extent& extent) {
      sorted.emplace_back(space, extent.begin, j);
    });
  }
  std::ranges::sort(sorted);
  bool found = false;
  for (std::size_t i = 0; i < a.pieces.size() && !found; ++i) {
    a.piece_span(i).for_each_extent([&](const AddressSpaceId& space, const Extent& extent) {
      const std::uint64_t earliest = extent.begin - std::min(extent.begin, b_size - 1);
      const auto end = std::tuple(space, extent.begin + extent.size, std::size_t{0});
      auto next = std::ranges::lower_bound(sorted, std::tuple(space, earliest, std::size_t{0}));
      for (; !found && next != sorted.end() && *next < end; ++next)
        found = test(i, std::get<2>(*next));
    });
  }
  return found;
}

}  // namespace

bool overlap(const Placement& a, const Placement& b) {
  return any_pair(a, b, [&](std::size_t i, std::size_t j) {
    return overlap(a.piece_elements(i).cover(TBUF_SPAN_READ),
                   b.piece_elements(j).cover(TBUF_SPAN_WRITE));
  });
}

bool share_elements(const Placement& a, const Placement& b) {
  return any_pair(a, b, [&](std::size_t i, std::size_t j) {
    bool shared = false;
    a.piece_elements(i).for_each_exact_span([&](const Span& mine) {
      b.piece_elements(j).for_each_exact_span(
          [&](const Span& theirs) { shared = shared || overlap(mine, theirs); });
    });
    return shared;
  });
}

}  // namespace tbuf::detail
