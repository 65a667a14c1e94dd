#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>

namespace tbuf::vulkan {

/// The device addresses that a command reads or writes.
struct Touch {
  std::uint64_t begin;
  std::uint64_t end;
  bool writes;
  /// The same bytes may be reached by another address, or by a pointer that the backend does not
  /// know.
  bool has_aliases;

  bool conflicts_with(const Touch& other) const {
    const bool overlaps = begin < other.end && other.begin < end;
    return (writes || other.writes) && (overlaps || (has_aliases && other.has_aliases));
  }
};

/// What the commands since the last barrier touch. Those that do not conflict need none between
/// them, so the GPU may run them at once.
class Hazards {
 public:
  /// Notes a command, and returns whether a barrier must come before it.
  bool add(std::span<const Touch> touches) {
    const auto conflicts = [&](const Touch& touch) {
      return std::any_of(known_.begin(), known_.begin() + count_,
                         [&](const Touch& earlier) { return touch.conflicts_with(earlier); });
    };
    const bool needs_barrier = count_ > 0 && (count_ + touches.size() > known_.size() ||
                                              std::ranges::any_of(touches, conflicts));
    if (needs_barrier) clear();
    for (const Touch& touch : touches) note(touch);
    return needs_barrier;
  }

  void clear() { count_ = 0; }

 private:
  /// Work often goes through a buffer piece by piece, and such pieces take one entry.
  void note(const Touch& touch) {
    for (Touch& earlier : std::span(known_).first(count_)) {
      if (earlier.end != touch.begin || earlier.writes != touch.writes) continue;
      earlier.end = touch.end;
      earlier.has_aliases |= touch.has_aliases;
      return;
    }
    known_[count_++] = touch;
  }

  std::array<Touch, 64> known_{};
  std::size_t count_ = 0;
};

}  // namespace tbuf::vulkan
