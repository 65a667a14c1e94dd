#include "core/frame/simd/byte_table.h"

#include <algorithm>

namespace tbuf::frame {
namespace {

/// False if the results are not a line.
bool fit_line(const std::array<std::uint8_t, 256>& results, ByteTable::Line& line) {
  // The results saturate outside [lowest, highest].
  int lowest = 0;
  int highest = 255;
  while (lowest < highest && results[lowest + 1] == results[0]) ++lowest;
  while (highest > lowest && results[highest - 1] == results[255]) --highest;
  line.lowest = static_cast<std::uint8_t>(lowest);
  line.span = static_cast<std::uint8_t>(highest - lowest);

  const auto rise_in_block = [&](int step) {
    return static_cast<std::int8_t>(results[lowest + step] - results[lowest + step / 16 * 16]);
  };
  for (int step = 0; step <= line.span; ++step) {
    if (step % 16 == 0) line.coarse[step / 16] = results[lowest + step];
    std::uint8_t& fine = line.fine[step % 16];
    fine = step < 16 ? rise_in_block(step)
                     : std::min(static_cast<std::int8_t>(fine), rise_in_block(step));
  }
  for (int step = 0; step <= line.span; ++step) {
    const auto carry = static_cast<std::uint8_t>(rise_in_block(step) - line.fine[step % 16]);
    if (carry > 1) return false;
    line.carries[step / 128][step % 16] |= carry << (step / 16 % 8);
  }
  return true;
}

}  // namespace

ByteTable::ByteTable(const std::uint8_t* given) {
  bool flips_bits = true;
  for (int level = 0; level < 256; ++level) {
    results[level] = given[level];
    differences[level] = given[level] ^ (level % 128 < 16 ? 0 : given[level - 16]);
    flips_bits = flips_bits && given[level] == (level ^ given[0]);
  }
  form = flips_bits ? Form::flipped_bits : fit_line(results, line) ? Form::line : Form::any;
}

}  // namespace tbuf::frame
