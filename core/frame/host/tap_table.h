#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "tbuf/convert/frame_arithmetic.h"

namespace tbuf::frame {

/// The taps of every output pixel along one axis. Refilling it reuses its memory.
class TapTable {
 public:
  /// Resizes the `from` pixels that begin at `origin` to `to`. No taps begin or end with a weight
  /// of 0.
  void fill(tbuf_filter filter, bool antialias, int origin, int from, int to);

  /// Takes `pixels` to the samples that pairs of them share, and adds the weights of each pair.
  void fill_halved(const TapTable& pixels);

  int size() const { return static_cast<int>(entries_.size()); }
  int most_taps() const { return most_taps_; }
  int first(int index) const { return entries_[index].first; }
  int last(int index) const { return entries_[index].first + entries_[index].count - 1; }
  std::span<const std::int16_t> weights(int index) const {
    return {weights_.data() + entries_[index].start,
            static_cast<std::size_t>(entries_[index].count)};
  }

 private:
  struct Entry {
    int first;
    int count;
    int start;  // In `weights_`.
  };

  void clear();
  /// Ends a pixel whose weights are those from `start` on.
  void add_entry(int first, int start);

  std::vector<Entry> entries_;
  std::vector<std::int16_t> weights_;
  int most_taps_ = 0;
};

}  // namespace tbuf::frame
