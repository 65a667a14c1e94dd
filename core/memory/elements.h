#pragma once

#include <boost/container/small_vector.hpp>
#include <functional>
#include <optional>

#include "core/memory/span.h"

namespace tbuf::detail {

/// A strided block of elements in one Memory: a tensor's piece, or a part of one.
struct Elements {
  struct Axis {
    std::uint64_t count;
    std::uint64_t stride;  ///< In elements.
  };
  using Axes = boost::container::small_vector<Axis, 4>;

  /// Runs shorter than this cost more to move one by one than together with their gaps.
  static constexpr std::uint64_t long_run = 64;

  /// Returns the span that a copy touches when it reads or writes these elements, as `intent` says.
  /// Short runs are widened over their gaps, and the span is then flagged as sparse.
  Span cover(std::uint32_t intent) const;

  /// Calls `visit` with spans that hold the bytes of these elements, and no others.
  void for_each_exact_span(const std::function<void(const Span&)>& visit) const;

  /// Returns the exact span if the last axis is a long run, and the runs ascend in the order of the
  /// axes. The region then has the other axes as they are, so another block can pair with it.
  std::optional<Span> as_rows() const;

  std::uint64_t count() const;

  Span start;  ///< Its offset is the byte in which the first element lies. Its size is not used.
  int bits;
  bool starts_in_upper_half = false;  ///< The first element is the second of a 4-bit pair.
  Axes axes{};                        ///< The slowest comes first.
};

}  // namespace tbuf::detail
