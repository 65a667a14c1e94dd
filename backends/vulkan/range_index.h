#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>

namespace tbuf::vulkan {

/// Finds the object that holds a range of addresses. Objects may overlap. Thread-safe.
template <class Object>
class RangeIndex {
 public:
  void add(std::uint64_t begin, std::uint64_t size, const std::shared_ptr<Object>& object) {
    const std::lock_guard lock(mutex_);
    entries_.emplace(begin, Entry{size, object.get(), object});
    largest_ = std::max(largest_, size);
  }

  void remove(std::uint64_t begin, const Object* object) {
    const std::lock_guard lock(mutex_);
    const auto [first, last] = entries_.equal_range(begin);
    const auto found =
        std::find_if(first, last, [&](const auto& entry) { return entry.second.key == object; });
    if (found != last) entries_.erase(found);
  }

  /// Returns null if no object holds all of it.
  std::shared_ptr<Object> find(std::uint64_t begin, std::uint64_t size) const {
    const std::lock_guard lock(mutex_);
    for (auto next = entries_.upper_bound(begin); next != entries_.begin();) {
      const auto& [start, entry] = *--next;
      if (begin - start >= largest_) break;
      if (begin - start + size > entry.size) continue;
      if (std::shared_ptr<Object> object = entry.object.lock()) return object;
    }
    return nullptr;
  }

 private:
  struct Entry {
    std::uint64_t size;
    const Object* key;
    std::weak_ptr<Object> object;
  };

  mutable std::mutex mutex_;
  std::multimap<std::uint64_t, Entry> entries_;
  std::uint64_t largest_ = 0;
};

}  // namespace tbuf::vulkan
