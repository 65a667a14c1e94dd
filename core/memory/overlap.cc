#include "core/memory/overlap.h"

#include <algorithm>

namespace tbuf::detail {
namespace {

/// A span's first byte, by one of the three names under which another span can reach it.
using Position = std::pair<const Memory*, std::uint64_t>;

Position in_memory(const Span& span) { return {span.memory, span.offset}; }
Position on_device(const Span& span) {
  return {nullptr, span.memory->record().address + span.offset};
}
Position on_host(const Span& span) {
  return {nullptr, reinterpret_cast<std::uintptr_t>(span.memory->record().host) + span.offset};
}

bool overlap_pairwise(const Placement& a, const Placement& b) {
  for (std::size_t i = 0; i < a.pieces.size(); ++i) {
    const Span span = a.piece_span(i);
    for (std::size_t j = 0; j < b.pieces.size(); ++j) {
      if (intersection(span, b.piece_span(j)).size > 0) return true;
    }
  }
  return false;
}

/// A tensor's pieces are of one size, so a span that meets any meets one of its two neighbours.
bool overlap_by_neighbours(const Placement& a, const Placement& b) {
  std::vector<Span> sorted;
  sorted.reserve(b.pieces.size());
  for (std::size_t j = 0; j < b.pieces.size(); ++j) sorted.push_back(b.piece_span(j));
  for (const auto position : {in_memory, on_device, on_host}) {
    std::ranges::sort(sorted, {}, position);
    for (std::size_t i = 0; i < a.pieces.size(); ++i) {
      const Span span = a.piece_span(i);
      const auto next = std::ranges::lower_bound(sorted, position(span), {}, position);
      if (next != sorted.end() && intersection(span, *next).size > 0) return true;
      if (next != sorted.begin() && intersection(span, next[-1]).size > 0) return true;
    }
  }
  return false;
}

}  // namespace

bool overlap(const Placement& a, const Placement& b) {
  constexpr std::size_t few = 64;
  return std::min(a.pieces.size(), b.pieces.size()) <= few ? overlap_pairwise(a, b)
                                                           : overlap_by_neighbours(a, b);
}

bool share_elements(const Placement& a, const Placement& b) {
  if (!overlap(a, b)) return false;
  if (!a.has_gaps() || !b.has_gaps()) return true;
  bool shared = false;
  for (std::size_t j = 0; j < b.pieces.size() && !shared; ++j) {
    const Span piece = b.piece_span(j);
    std::vector<bool> of_a(piece.size);
    const auto flags_of = [&](const Span& run) {
      const Span common = intersection(piece, run);
      const auto first = of_a.begin() + static_cast<std::ptrdiff_t>(common.offset - piece.offset);
      return std::pair(first, first + static_cast<std::ptrdiff_t>(common.size));
    };
    a.for_each_run(0, a.geometry().data_size, [&](const Span& run) {
      const auto [first, last] = flags_of(run);
      std::fill(first, last, true);
    });
    b.for_each_run(0, b.geometry().data_size, [&](const Span& run) {
      const auto [first, last] = flags_of(run);
      shared = shared || std::find(first, last, true) != last;
    });
  }
  return shared;
}

}  // namespace tbuf::detail
