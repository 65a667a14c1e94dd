#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "core/memory/span.h"

namespace tbuf::detail {

/// Checks, by their contents alone, bytes of some work whose pages no sanitizer may protect. A
/// source must not change. A destination holds poison except while the work runs, and what it
/// should hold is kept aside. The caller guards it, and the bytes must last until `finish`.
class ContentsWatch {
 public:
  /// Poison covers no more of a destination than this, which bounds its cost.
  static constexpr std::uint64_t most_poisoned = 1 << 20;

  explicit ContentsWatch(const Span& span);

  /// Call this if no earlier work will touch the bytes any more.
  void start();
  /// These bracket the work's body. The second is left out if that throws.
  void before_run();
  void after_run();
  /// Other work that conflicts with this one is queued, so the contents will soon tell nothing.
  void disturb();
  /// The program has waited. A destination has its true contents from now on.
  void finish();

  enum class Fault { none, changed, unmapped };
  Fault fault() const { return fault_; }

 private:
  void stop();
  /// Calls `visit(bytes, size)` for each run, up to `limit` bytes in all.
  template <class Visit>
  void for_each_run(std::uint64_t limit, Visit visit) const;
  std::uint64_t fingerprint() const;
  bool lift_poison();

  std::byte* const bytes_;
  const std::uint64_t size_;
  const RegionRef region_;
  const bool is_destination_;
  const bool is_borrowed_;
  bool is_on_ = false;
  bool has_run_ = false;
  bool is_disturbed_ = false;
  Fault fault_ = Fault::none;
  std::uint64_t fingerprint_ = 0;
  std::vector<std::byte> true_contents_;
};

}  // namespace tbuf::detail
