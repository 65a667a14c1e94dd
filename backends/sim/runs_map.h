#pragma once

#include <bit>
#include <cstdint>
#include <map>
#include <utility>

#include "backends/sim/runs.h"

namespace tbuf::sim {

/// A value for each of many sets of runs, which may overlap. A search looks only at the entries
/// whose extents lie near the bytes in question, and allocates nothing.
template <class Value>
class RunsMap {
 public:
  Value& operator[](const Runs& runs) { return entries_[key_of(runs)]; }

  Value* find(const Runs& runs) {
    const auto found = entries_.find(key_of(runs));
    return found != entries_.end() ? &found->second : nullptr;
  }

  void erase(const Runs& runs) { entries_.erase(key_of(runs)); }

  /// Calls `accept(entry's runs, value)` for the entries that share an aligned block with `runs`,
  /// until it returns true. Tells whether it did.
  template <class Accept>
  bool any_near(const Runs& runs, std::uint64_t block, const Accept& accept) const {
    const Range wanted = runs.extent().widened(block);
    for (auto entry = entries_.begin(); entry != entries_.end();) {
      const unsigned magnitude = entry->first.first;
      const std::uint64_t longest = std::uint64_t{1} << magnitude;
      const std::uint64_t earliest = wanted.begin - std::min(wanted.begin, longest);
      const auto end = first_from(magnitude, wanted.end);
      for (entry = first_from(magnitude, earliest); entry != end; ++entry) {
        const Runs& held = entry->first.second;
        if (!held.first_near(runs, block).empty() && accept(held, entry->second)) return true;
      }
      entry = first_from(magnitude + 1, 0);
    }
    return false;
  }

  bool any_near(const Runs& runs, std::uint64_t block) const {
    return any_near(runs, block, [](const Runs&, const Value&) { return true; });
  }

 private:
  /// Entries are sorted by the magnitude of their extent, and then by their first byte. The
  /// magnitude bounds how long before some bytes an entry that reaches them can begin.
  using Key = std::pair<unsigned, Runs>;

  static Key key_of(const Runs& runs) { return {std::bit_width(runs.extent().size()), runs}; }

  auto first_from(unsigned magnitude, std::uint64_t offset) const {
    return entries_.lower_bound({magnitude, Range{offset, offset}});
  }

  std::map<Key, Value> entries_;
};

}  // namespace tbuf::sim
