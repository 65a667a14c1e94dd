#pragma once

#include <bit>
#include <map>
#include <tuple>

#include "core/memory/footprint.h"

namespace tbuf::detail {

/// Finds the work whose footprints conflict with some bytes. A search costs the logarithm of what
/// lies elsewhere in the same address space, and nothing for other spaces. For the same bytes it
/// keeps only a stream's latest reader and writer, since waiting for those covers the earlier ones.
/// The caller guards it.
template <class Work>
class DependencyTracker {
 public:
  bool empty() const { return groups_.empty(); }

  void add(const Footprint& footprint, std::uint64_t stream, Work* work) {
    for (const auto& [space, extent] : footprint.addresses) {
      groups_[group_of(space, extent, footprint)].insert_or_assign({extent, stream}, work);
    }
  }

  void remove(const Footprint& footprint, std::uint64_t stream, const Work* work) {
    for (const auto& [space, extent] : footprint.addresses) {
      const auto group = groups_.find(group_of(space, extent, footprint));
      if (group == groups_.end()) continue;
      const auto entry = group->second.find(Key{extent, stream});
      if (entry != group->second.end() && entry->second == work) group->second.erase(entry);
      if (group->second.empty()) groups_.erase(group);
    }
  }

  /// Calls `visit(Work&)`, perhaps more than once, for the work that writes these bytes and, if the
  /// footprint writes, for the work that reads them.
  template <class Visit>
  void for_each_conflict(const Footprint& footprint, Visit visit) const {
    for (const auto& [space, extent] : footprint.addresses) {
      for (auto group = groups_.lower_bound({space, !footprint.writes(), 0});
           group != groups_.end() && group->first.space == space; ++group) {
        // No extent of the group is longer than this, so none that begins earlier reaches so far.
        const std::uint64_t longest = std::uint64_t{1} << group->first.size_class;
        const std::uint64_t earliest = extent.begin - std::min(extent.begin, longest - 1);
        for (auto entry = group->second.lower_bound(earliest);
             entry != group->second.end() && entry->first.extent.begin < extent.begin + extent.size;
             ++entry) {
          if (overlap(entry->first.extent, extent)) visit(*entry->second);
        }
      }
    }
  }

 private:
  struct Group {
    AddressSpaceId space;
    bool writes;
    int size_class;

    friend auto operator<=>(const Group&, const Group&) = default;
  };

  struct Key {
    Extent extent;
    std::uint64_t stream;
  };

  /// Keys are ordered by where they begin, so an address alone finds its place among them.
  struct ByBeginning {
    using is_transparent = void;

    bool operator()(const Key& key, std::uint64_t address) const {
      return key.extent.begin < address;
    }
    bool operator()(const Key& a, const Key& b) const {
      if (a.extent.begin != b.extent.begin) return a.extent.begin < b.extent.begin;
      return std::tie(a.stream, a.extent) < std::tie(b.stream, b.extent);
    }
  };

  static Group group_of(const AddressSpaceId& space, const Extent& extent, const Footprint& use) {
    return {space, use.writes(), static_cast<int>(std::bit_width(extent.size - 1))};
  }

  std::map<Group, std::map<Key, Work*, ByBeginning>> groups_;
};

}  // namespace tbuf::detail
