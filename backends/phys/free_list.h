#pragma once

#include <cstdint>
#include <map>
#include <optional>

namespace tbuf::phys {

/// The free parts of a range of addresses. Pieces are whole units, and start on a unit.
class FreeList {
 public:
  FreeList(std::uint64_t first, std::uint64_t size, std::uint64_t unit);

  /// What a piece of `size` bytes takes up.
  std::uint64_t rounded(std::uint64_t size) const;

  /// The lowest address, from `lowest` on, where the piece would fit. `alignment` is a power of 2.
  std::optional<std::uint64_t> find(std::uint64_t size, std::uint64_t lowest = 0,
                                    std::uint64_t alignment = 1) const;

  /// `address` comes from `find`.
  void take(std::uint64_t address, std::uint64_t size);
  void give_back(std::uint64_t address, std::uint64_t size);

  std::uint64_t largest() const;

 private:
  std::uint64_t unit_;
  std::map<std::uint64_t, std::uint64_t> end_of_;  ///< By each free part's start.
};

}  // namespace tbuf::phys
