#pragma once

#include <atomic>
#include <cstdint>

namespace tbuf::detail {

/// A statistic that any thread may change. It orders no other memory.
class Counter {
 public:
  /// Returns the new value.
  std::uint64_t add(std::uint64_t amount) { return value_.fetch_add(amount, relaxed) + amount; }
  void subtract(std::uint64_t amount) { value_.fetch_sub(amount, relaxed); }
  std::uint64_t get() const { return value_.load(relaxed); }

  void raise_to(std::uint64_t value) {
    for (std::uint64_t seen = get(); seen < value;) {
      if (value_.compare_exchange_weak(seen, value, relaxed)) return;
    }
  }

 private:
  static constexpr auto relaxed = std::memory_order_relaxed;
  std::atomic<std::uint64_t> value_{0};
};

}  // namespace tbuf::detail
