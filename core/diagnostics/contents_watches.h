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
  }

  void finish(WatchedUse& use) {
    untrack(use);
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
    use.contents->disturb();
  }

  void disturb_conflicts(const WatchedUse& use) {
    std::vector<WatchedUse*> found;
    tracker_.for_each_conflict(use.result.bytes,
                               [&](WatchedUse& other) { found.push_back(&other); });
    for (WatchedUse* other : found) disturb(*other);
  }

  std::set<WatchedUse*> tracked_;
  DependencyTracker<WatchedUse> tracker_;
};

}  // namespace tbuf::detail
