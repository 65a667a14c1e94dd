#pragma once

#include <array>
#include <compare>
#include <cstdint>

#include "backends/sim/range.h"
#include "tbuf/abi/backend.h"

namespace tbuf::sim {

/// The bytes of one access: a range, or runs at regular distances such as the rows of a picture.
/// No member allocates, so a signal handler may use it.
class Runs {
 public:
  Runs(Range range) : begin_(range.begin), end_(range.end), run_size_(range.size()) {}
  /// `region` may be null, and `extent` is then the one run.
  Runs(Range extent, const tbuf_region* region);

  /// From the first byte to the last, with the gaps.
  Range extent() const { return {begin_, end_}; }

  /// The first run that ends after `offset`, which must lie before the end of the extent.
  Range run_at(std::uint64_t offset) const;

  /// The bytes of the first run that reaches into `window`, cut to it. Empty if there is none.
  Range first_in(Range window) const;

  /// The first of these bytes that share an aligned block with `other`. Empty if there are none.
  /// Two parts of a picture that lie side by side are told apart without visiting their rows.
  Range first_near(const Runs& other, std::uint64_t block) const;
  Range first_shared(const Runs& other) const { return first_near(other, 1); }

  /// Visits the runs that reach into `window`, cut to it.
  template <class Visit>
  void for_each_in(Range window, const Visit& visit) const {
    for (Range run = first_in(window); !run.empty(); run = first_in({run.end, window.end})) {
      visit(run);
    }
  }

  /// Visits the aligned blocks that hold any of the bytes, with neighbours joined into one range.
  template <class Visit>
  void for_each_stretch(std::uint64_t block, const Visit& visit) const {
    const Runs coarse = without_gaps_below(block);
    Range stretch = coarse.first_in(extent()).widened(block);
    for (Range run; !(run = coarse.first_in({stretch.end, end_})).empty();) {
      run = run.widened(block);
      if (run.begin != stretch.end) {
        visit(stretch);
        stretch.begin = run.begin;
      }
      stretch.end = run.end;
    }
    visit(stretch);
  }

  /// Orders by the first byte before anything else.
  friend auto operator<=>(const Runs&, const Runs&) = default;

 private:
  Runs without_gaps_below(std::uint64_t size) const;
  /// Where the bytes fall within each `period`. The range may run on into the next period.
  Range columns(std::uint64_t period, std::uint64_t block) const;
  bool lies_beside(const Runs& other, std::uint64_t block) const;

  std::uint64_t begin_;
  std::uint64_t end_;
  std::uint64_t run_size_;
  std::uint32_t rank_ = 0;
  std::array<std::uint64_t, TBUF_MAX_RANK> counts_{};
  std::array<std::uint64_t, TBUF_MAX_RANK> strides_{};
};

}  // namespace tbuf::sim
