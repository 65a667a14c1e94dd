#pragma once

#include <array>
#include <concepts>
#include <cstdint>
#include <iterator>

#include "tbuf/abi/base.h"

namespace tbuf {

inline constexpr std::size_t max_rank = TBUF_MAX_RANK;

/// The position of one element, made from a braced list or a vector of any integers without
/// allocating. An empty index is the first element.
class Index {
 public:
  Index() = default;

  template <std::integral... Integers>
    requires(sizeof...(Integers) <= max_rank)
  Index(Integers... values)
      : values_{static_cast<std::int64_t>(values)...}, size_(sizeof...(values)) {}

  template <class Range>
    requires std::integral<std::iter_value_t<decltype(std::begin(std::declval<const Range&>()))>>
  Index(const Range& values) {
    // One that is too long keeps its size, so that the tensor can refuse it by name.
    for (const auto value : values) {
      if (size_ < max_rank) values_[size_] = static_cast<std::int64_t>(value);
      ++size_;
    }
  }

  std::size_t size() const { return size_; }
  std::int64_t operator[](std::size_t axis) const { return values_[axis]; }

 private:
  std::array<std::int64_t, max_rank> values_{};
  std::size_t size_ = 0;
};

}  // namespace tbuf
