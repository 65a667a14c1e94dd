#pragma once

#include <cstdint>
#include <memory>

#include "backends/sim/range.h"

namespace tbuf::sim {

class Arena;

/// A larger allocation uses only the pages that the program touches.
inline constexpr std::uint64_t largest_dense = std::uint64_t{64} << 20;

/// Whole pages of zeros for one allocation that the host can reach. Small allocations share their
/// mappings, of which the kernel allows a process only some 65,000.
class Pages {
 public:
  explicit Pages(std::uint64_t size);
  Pages(const Pages&) = delete;
  Pages& operator=(const Pages&) = delete;
  ~Pages();

  /// These two map the same bytes. The program has the first, and only that is ever protected.
  std::uint8_t* visible() const { return visible_; }
  std::uint8_t* unguarded() const { return unguarded_; }

  /// As many other bytes, and a bit for each. Both cost nothing until they are touched.
  std::uint8_t* second_copy() const { return second_copy_; }
  std::uint8_t* bits() const { return bits_; }

  /// Whether it is larger than `largest_dense`.
  bool is_sparse() const;
  /// The first part of `range` that may have been touched.
  Range first_data(Range range) const;

  /// Whether a fork found no room to copy the bytes for this process.
  bool was_lost_in_fork() const;

  /// Gives the memory back, but keeps the addresses usable.
  void discard() const;

 private:
  std::shared_ptr<Arena> arena_;
  Range place_;
  std::uint8_t* visible_;
  std::uint8_t* unguarded_;
  std::uint8_t* second_copy_;
  std::uint8_t* bits_;
};

/// These bracket a fork, after which the child shares no page with its parent, and has all open.
void copy_pages_for_child() noexcept;
void finish_copying_pages(bool in_child) noexcept;

}  // namespace tbuf::sim
