#include "core/frame/host/tap_table.h"

#include <algorithm>

namespace tbuf::frame {

// With everything inlined, the divisions of neighbouring pixels overlap.
[[gnu::flatten]] void TapTable::fill(tbuf_filter filter, bool antialias, int origin, int from,
                                     int to) {
  clear();
  for (int index = 0; index < to; ++index) {
    convert::Taps taps(filter, antialias, from, to, index);
    const int start = static_cast<int>(weights_.size());
    for (int tap = 0; tap < taps.count(); ++tap) {
      weights_.push_back(static_cast<std::int16_t>(taps.next_weight()));
    }
    add_entry(origin + taps.first(), start);
  }
}

void TapTable::fill_halved(const TapTable& pixels) {
  clear();
  for (int index = 0; index < pixels.size(); ++index) {
    const int start = static_cast<int>(weights_.size());
    int pixel = pixels.first(index);
    if (pixel % 2 != 0) weights_.push_back(0);
    for (const std::int16_t weight : pixels.weights(index)) {
      if (pixel++ % 2 == 0) weights_.push_back(0);
      weights_.back() = static_cast<std::int16_t>(weights_.back() + weight);
    }
    add_entry(pixels.first(index) / 2, start);
  }
}

void TapTable::clear() {
  entries_.clear();
  weights_.clear();
  most_taps_ = 0;
}

// The weights add up to one, so some weight is not 0.
void TapTable::add_entry(int first, int start) {
  while (weights_.back() == 0) weights_.pop_back();
  for (; weights_[start] == 0; ++start) ++first;
  const int count = static_cast<int>(weights_.size()) - start;
  entries_.push_back({first, count, start});
  most_taps_ = std::max(most_taps_, count);
}

}  // namespace tbuf::frame
