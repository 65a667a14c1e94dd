#pragma once

#include <set>
#include <span>
#include <vector>

#include "core/diagnostics/watched_use.h"
#include "core/stream/dependency_tracker.h"

namespace tbuf::detail {

/// The contents watches of all work, which later work on the same bytes disturbs. The caller guards
/// it and them.
class ContentsWatches {
 public:
  /// Takes in the uses of new work, with or without a watch.
  void add(std::span<WatchedUse> uses) {
    for (WatchedUse& use : uses) {
      if (!use.span.writes()) track(use);
    }
    for (WatchedUse& use : uses) {
      if (!use.span.writes()) continue;
      disturb_conflicts(use);
      track(use);
    }
    for (const WatchedUse& use : uses) {
      if (!use.span.writes()) disturb_conflicts(use);
    }
    for (WatchedUse& use : uses) {
      if (use.file != WatchedUse::File::none) disturb_possible_aliases(use);
    }
  }

  void finish(WatchedUse& use) {
    untrack(use);
    in_known_files_.erase(&use);
    in_unknown_files_.erase(&use);
    if (use.contents) use.contents->finish();
  }

  /// Call this when something that the race check does not see may come to use the bytes.
  void disturb_all() {
    while (!tracked_.empty()) disturb(**tracked_.begin());
  }

 private:
  // Each use passes for a stream of its own, so that none takes another's place in the tracker.
  static std::uint64_t key_of(const WatchedUse& use) {
    return reinterpret_cast<std::uintptr_t>(&use);
  }

  void track(WatchedUse& use) {
    if (!use.contents) return;
    tracked_.insert(&use);
    tracker_.add(use.result.bytes, key_of(use), &use);
  }

  void untrack(WatchedUse& use) {
    if (tracked_.erase(&use) > 0) tracker_.remove(use.result.bytes, key_of(use), &use);
  }

  void disturb(WatchedUse& use) {
    untrack(use);
    if (use.contents) use.contents->disturb();
  }

  void disturb_conflicts(const WatchedUse& use) {
    std::vector<WatchedUse*> found;
    tracker_.for_each_conflict(use.result.bytes,
                               [&](WatchedUse& other) { found.push_back(&other); });
    for (WatchedUse* other : found) disturb(*other);
  }

  /// Footprints cannot tell whether a use of an unknown file meets one of another file.
  void disturb_possible_aliases(WatchedUse& use) {
    const auto meet = [&](const std::set<WatchedUse*>& others) {
      for (WatchedUse* other : others) {
        if (!use.span.writes() && !other->span.writes()) continue;
        disturb(*other);
        disturb(use);
      }
    };
    const bool is_known = use.file == WatchedUse::File::known;
    meet(in_unknown_files_);
    if (!is_known) meet(in_known_files_);
    (is_known ? in_known_files_ : in_unknown_files_).insert(&use);
  }

  std::set<WatchedUse*> tracked_;
  std::set<WatchedUse*> in_known_files_;  // These two have the uses with no watch too.
  std::set<WatchedUse*> in_unknown_files_;
  DependencyTracker<WatchedUse> tracker_;
};

}  // namespace tbuf::detail
