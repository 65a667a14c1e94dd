#include "backends/sim/runs.h"

#include <algorithm>

namespace tbuf::sim {

Runs::Runs(Range extent, const tbuf_region* region) : Runs(extent) {
  if (region == nullptr) return;
  run_size_ = region->run_size;
  for (std::uint32_t axis = 0; axis < region->rank; ++axis) {
    if (region->counts[axis] == 1) continue;
    counts_[rank_] = region->counts[axis];
    strides_[rank_++] = region->strides[axis];
  }
}

Range Runs::run_at(std::uint64_t offset) const {
  // Each step narrows to the first part along one axis that ends after the offset.
  std::uint64_t begin = begin_;
  std::uint64_t size = end_ - begin_;
  for (std::uint32_t axis = 0; axis < rank_; ++axis) {
    size -= (counts_[axis] - 1) * strides_[axis];
    if (offset < begin + size) continue;
    begin += ((offset - begin - size) / strides_[axis] + 1) * strides_[axis];
  }
  return {begin, begin + run_size_};
}

Range Runs::first_in(Range window) const {
  window = window & extent();
  return window.empty() ? Range{} : run_at(window.begin) & window;
}

Range Runs::first_near(const Runs& other, std::uint64_t block) const {
  // With a plain range on either side, the search below takes two steps at most.
  const bool both_have_rows = rank_ > 0 && other.rank_ > 0;
  if (both_have_rows && (lies_beside(other, block) || other.lies_beside(*this, block))) return {};
  for (Range mine = first_in(extent()); !mine.empty();) {
    const Range theirs = other.first_in({mine.widened(block).begin, other.end_});
    if (theirs.empty()) break;
    const Range blocks = theirs.widened(block);
    if (mine.overlaps(blocks)) return mine & blocks;
    mine = first_in({blocks.begin, end_});
  }
  return {};
}

Runs Runs::without_gaps_below(std::uint64_t size) const {
  Runs coarse = *this;
  while (coarse.rank_ > 0 && strides_[coarse.rank_ - 1] - coarse.run_size_ < size) {
    --coarse.rank_;
    coarse.run_size_ += (counts_[coarse.rank_] - 1) * strides_[coarse.rank_];
  }
  return coarse;
}

Range Runs::columns(std::uint64_t period, std::uint64_t block) const {
  std::uint64_t width = run_size_;
  for (std::uint32_t axis = 0; axis < rank_; ++axis) {
    width += (counts_[axis] - 1) * (strides_[axis] % period);
  }
  // Where the period is not whole blocks, a block may begin at any column.
  const Range first = period % block == 0 ? Range{begin_, begin_ + width}.widened(block)
                                          : Range{begin_ + period * block - (block - 1),
                                                  begin_ + period * block + width + (block - 1)};
  return {first.begin % period, first.begin % period + first.size()};
}

// Whether one of this one's strides is a period in which the two keep to different columns.
bool Runs::lies_beside(const Runs& other, std::uint64_t block) const {
  return std::any_of(strides_.begin(), strides_.begin() + rank_, [&](std::uint64_t period) {
    Range left = columns(period, block);
    Range right = other.columns(period, block);
    if (right.begin < left.begin) std::swap(left, right);
    return left.end <= right.begin && right.end <= left.begin + period;
  });
}

}  // namespace tbuf::sim
