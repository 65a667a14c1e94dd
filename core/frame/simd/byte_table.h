#pragma once

#include <array>
#include <cstdint>

namespace tbuf::frame {

/// What each of 256 levels becomes, with the same table in forms that shuffles apply faster.
struct ByteTable {
  using Block = std::array<std::uint8_t, 16>;

  /// A rounded line, which normalising and quantising nearly always give. With `step` the level
  /// less `lowest`, clamped to [0, `span`], the result is coarse[step / 16] + fine[step % 16], plus
  /// bit step / 16 % 8 of carries[step / 128][step % 16].
  struct Line {
    std::uint8_t lowest = 0;
    std::uint8_t span = 0;
    Block coarse{};
    Block fine{};
    std::array<Block, 2> carries{};
  };

  /// The cheapest form that gives every result.
  enum class Form {
    flipped_bits,  ///< The level xor the first result, as when an int8 is a level less 128.
    line,
    any,
  };

  explicit ByteTable(const std::uint8_t* given);

  std::array<std::uint8_t, 256> results;
  /// Each block of `results` xor the one before it in the same half.
  std::array<std::uint8_t, 256> differences;
  Line line;
  Form form;
};

}  // namespace tbuf::frame
