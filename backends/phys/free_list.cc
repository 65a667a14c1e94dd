#include "backends/phys/free_list.h"

#include <algorithm>

#include "backends/phys/system.h"

namespace tbuf::phys {

FreeList::FreeList(std::uint64_t first, std::uint64_t size, std::uint64_t unit) : unit_(unit) {
  const std::uint64_t start = round_up(first, unit);
  const std::uint64_t end = (first + size) / unit * unit;
  if (start < end) end_of_[start] = end;
}

std::uint64_t FreeList::rounded(std::uint64_t size) const { return round_up(size, unit_); }

std::optional<std::uint64_t> FreeList::find(std::uint64_t size, std::uint64_t lowest,
                                            std::uint64_t alignment) const {
  for (const auto& [start, end] : end_of_) {
    const std::uint64_t address = round_up(std::max(start, rounded(lowest)), alignment);
    if (address < end && size <= end - address) return address;
  }
  return std::nullopt;
}

void FreeList::take(std::uint64_t address, std::uint64_t size) {
  const auto part = std::prev(end_of_.upper_bound(address));
  const std::uint64_t end = address + rounded(size);
  if (end < part->second) end_of_[end] = part->second;
  if (part->first < address) {
    part->second = address;
  } else {
    end_of_.erase(part);
  }
}

void FreeList::give_back(std::uint64_t address, std::uint64_t size) {
  const auto part = end_of_.emplace(address, address + rounded(size)).first;
  const auto join_with_next = [this](auto left) {
    const auto right = std::next(left);
    if (right == end_of_.end() || left->second != right->first) return;
    left->second = right->second;
    end_of_.erase(right);
  };
  join_with_next(part);
  if (part != end_of_.begin()) join_with_next(std::prev(part));
}

std::uint64_t FreeList::largest() const {
  std::uint64_t most = 0;
  for (const auto& [start, end] : end_of_) most = std::max(most, end - start);
  return most;
}

}  // namespace tbuf::phys
