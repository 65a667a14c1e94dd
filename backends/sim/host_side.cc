#include "backends/sim/host_side.h"

#include <array>
#include <cstring>

#include "backends/sim/changes.h"

namespace tbuf::sim {
namespace {

constexpr std::uint64_t word_size = sizeof(std::uint64_t);
/// Looking for a hole walks all the data before it, so shorter ranges do not ask.
constexpr std::uint64_t shortest_with_holes = std::uint64_t{16} << 20;
/// It is prime, so that no two rows or buffers have the same poison for their alignment alone.
constexpr std::uint64_t poison_period = 8191;

/// Two periods. No byte of it is one that programs often store: 0 to 129, or 255.
constexpr auto poison_bytes = [] {
  std::array<std::uint8_t, 2 * poison_period> bytes{};
  std::uint64_t bits = 1;
  for (std::uint64_t i = 0; i < poison_period; ++i) {
    bits = bits * 0xd6e8feb86659fd95 + 0x9e3779b97f4a7c15;
    bytes[i] = bytes[i + poison_period] = (bits >> 56 | 0x82) & 0xfe;
  }
  return bytes;
}();

/// Visits the parts of `range`, of a period each, until `visit` returns false.
template <class Visit>
bool for_each_chunk(Range range, const Visit& visit) {
  for (std::uint64_t at = range.begin; at < range.end; at += poison_period) {
    if (!visit(range & Range{at, at + poison_period})) return false;
  }
  return true;
}

}  // namespace

HostSide::HostSide(std::uint64_t size, std::uint64_t address) : address_(address), pages_(size) {
  if (!begins_blank()) poison({0, size});
}

const std::uint8_t* HostSide::poison_at(std::uint64_t offset) const {
  return &poison_bytes[(address_ + offset) % poison_period];
}

void HostSide::poison(Range range) {
  for_each_chunk(range, [&](Range chunk) {
    std::memmove(bytes_ + chunk.begin, poison_at(chunk.begin), chunk.size());
    return true;
  });
}

bool HostSide::is_poison(Range range) const {
  return for_each_chunk(range, [&](Range chunk) {
    return std::memcmp(bytes_ + chunk.begin, poison_at(chunk.begin), chunk.size()) == 0;
  });
}

Range HostSide::first_touched(Range range) const {
  return range.size() < shortest_with_holes ? range : pages_.first_data(range);
}

void HostSide::fetch(Range range) {
  std::memcpy(bytes_ + range.begin, device_ + range.begin, range.size());
}

void HostSide::flush(Range range) {
  // Where the host has a hole, the device's side was never written and reads as zero too.
  for (Range part = first_touched(range); !part.empty();
       part = first_touched({part.end, range.end})) {
    std::memcpy(device_ + part.begin, bytes_ + part.begin, part.size());
  }
}

Range HostSide::find_unsynced(const Ledger& ledger, Range range) const {
  Range changed;
  ledger.for_each_run(range, [&](const Ledger::Run& run) {
    const bool equals_device =
        run.state == State::current || (run.state == State::unwritten && begins_blank());
    for (Range part = first_touched(run.range); !part.empty();
         part = first_touched({part.end, run.range.end})) {
      for_each_chunk(part, [&](Range chunk) {
        add_changes(changed, chunk, bytes_ + chunk.begin,
                    equals_device ? device_ + chunk.begin : poison_at(chunk.begin));
        return true;
      });
    }
  });
  return changed;
}

std::vector<Range> HostSide::find_untouched(const Ledger::Run& run) const {
  const Range all = run.range;
  if (run.state == State::unwritten && begins_blank()) return {};
  if (all.size() >= chance_length && is_poison(all)) return {all};
  std::vector<Range> parts;
  for (std::uint64_t at = Range{0, all.begin}.widened(word_size).end; at + word_size <= all.end;
       at += word_size) {
    if (std::memcmp(bytes_ + at, poison_at(at), word_size) != 0) continue;
    Range part{at, at + word_size};
    while (part.begin > all.begin && is_poison({part.begin - 1, part.begin})) --part.begin;
    for (const std::uint64_t step : {line_size, std::uint64_t{1}}) {
      while (part.end + step <= all.end && is_poison({part.end, part.end + step})) part.end += step;
    }
    at = part.end / word_size * word_size;
    if (part.begin > all.begin) part.begin += chance_length;
    if (part.end < all.end) part.end -= chance_length;
    if (!part.empty()) parts.push_back(part);
  }
  return parts;
}

}  // namespace tbuf::sim
