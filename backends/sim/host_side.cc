#include "backends/sim/host_side.h"

#include <array>
#include <bit>
#include <cstring>

namespace tbuf::sim {
namespace {

constexpr std::uint64_t largest_poisoned_at_once = std::uint64_t{64} << 20;
constexpr std::uint64_t word_size = sizeof(std::uint64_t);
using Chunk = std::array<std::uint8_t, 4096>;

// No byte of it is one that programs often store: 0 to 129, or 255.
std::uint64_t poison_word(std::uint64_t address) {
  std::uint64_t bits = address / word_size * 0x9e3779b97f4a7c15;
  bits = (bits ^ bits >> 32) * 0xd6e8feb86659fd93;
  return ((bits ^ bits >> 32) | 0x8282828282828282) & ~std::uint64_t{0x0101010101010101};
}

std::uint8_t poison_byte(std::uint64_t address) {
  return std::bit_cast<std::array<std::uint8_t, word_size>>(
      poison_word(address))[address % word_size];
}

}  // namespace

HostSide::HostSide(std::uint64_t size, std::uint64_t address, std::uint8_t* device)
    : size_(size),
      address_(address),
      device_(device),
      file_(std::make_shared<MemoryFile>()),
      file_offset_(file_->extend(size)),
      visible_(size, file_->descriptor()),
      bytes_(size, file_->descriptor()) {
  if (size > largest_poisoned_at_once) return;
  file_.reset();
  poison({0, size});
}

void HostSide::copy_for_child(std::shared_ptr<MemoryFile>& copies) noexcept {
  try {
    if (!copies) copies = std::make_shared<MemoryFile>();
    const std::uint64_t offset = copies->extend(size_);
    for (Range rest{0, size_}, part; !(part = first_data(rest)).empty();) {
      const ssize_t written = pwrite(copies->descriptor(), bytes_.data() + part.begin, part.size(),
                                     static_cast<off_t>(offset + part.begin));
      if (written < 0 && errno != EINTR) fail_to_get(size_);
      rest.begin = part.begin + std::max<ssize_t>(written, 0);
    }
    copy_offset_ = offset;
  } catch (const std::exception&) {
    copy_offset_.reset();
  }
}

bool HostSide::adopt_copy(const std::shared_ptr<MemoryFile>& copies) noexcept {
  if (copy_offset_ && visible_.replace(copies->descriptor(), *copy_offset_) &&
      bytes_.replace(copies->descriptor(), *copy_offset_)) {
    if (begins_blank()) file_ = copies;
    file_offset_ = *copy_offset_;
    return true;
  }
  visible_.replace(-1, 0);
  bytes_.replace(-1, 0);
  return false;
}

void HostSide::write_poison(Range range, std::uint8_t* to) const {
  std::uint64_t at = address_ + range.begin;
  const std::uint64_t end = address_ + range.end;
  while (at < end && at % word_size != 0) *to++ = poison_byte(at++);
  for (; at + word_size <= end; at += word_size, to += word_size) {
    const std::uint64_t word = poison_word(at);
    std::memcpy(to, &word, word_size);
  }
  while (at < end) *to++ = poison_byte(at++);
}

void HostSide::poison(Range range) { write_poison(range, bytes_.data() + range.begin); }

bool HostSide::is_poison(Range range) const {
  std::array<std::uint8_t, 256> expected;
  for (std::uint64_t at = range.begin; at < range.end; at += expected.size()) {
    const Range piece = range & Range{at, at + expected.size()};
    write_poison(piece, expected.data());
    if (std::memcmp(bytes_.data() + at, expected.data(), piece.size()) != 0) return false;
  }
  return true;
}

Range HostSide::first_data(Range range) const {
  if (!begins_blank() || range.empty()) return range;
  const off_t data =
      lseek(file_->descriptor(), static_cast<off_t>(file_offset_ + range.begin), SEEK_DATA);
  if (data < 0) return errno == ENXIO ? Range{} : range;
  const off_t hole = lseek(file_->descriptor(), data, SEEK_HOLE);
  return range & Range{data - file_offset_, hole - file_offset_};
}

Range HostSide::first_touched(Range range) const {
  // Looking for a hole walks all the data before it, so short ranges do not ask.
  return range.size() < largest_poisoned_at_once / 4 ? range : first_data(range);
}

void HostSide::fetch(Range range) {
  std::memcpy(bytes_.data() + range.begin, device_ + range.begin, range.size());
}

void HostSide::flush(Range range) {
  // Where the host has a hole, the device's side was never written and reads as zero too.
  for (Range part = first_touched(range); !part.empty();
       part = first_touched({part.end, range.end})) {
    std::memcpy(device_ + part.begin, bytes_.data() + part.begin, part.size());
  }
}

Range HostSide::find_unsynced(const Ledger& ledger, Range range) const {
  Range changed;
  const auto compare = [&](Range piece, State state) {
    Chunk made;
    const std::uint8_t* expected = device_ + piece.begin;
    if (state != State::current && !(state == State::unwritten && begins_blank())) {
      write_poison(piece, made.data());
      expected = made.data();
    }
    const std::uint8_t* const actual = bytes_.data() + piece.begin;
    if (std::memcmp(actual, expected, piece.size()) == 0) return;
    for (std::uint64_t i = 0; i < piece.size(); ++i) {
      if (actual[i] == expected[i]) continue;
      changed = {changed.empty() ? piece.begin + i : changed.begin, piece.begin + i + 1};
    }
  };
  ledger.for_each_run(range, [&](const Ledger::Run& run) {
    for (Range part = first_touched(run.range); !part.empty();
         part = first_touched({part.end, run.range.end})) {
      for (std::uint64_t at = part.begin; at < part.end; at += sizeof(Chunk)) {
        compare(part & Range{at, at + sizeof(Chunk)}, run.state);
      }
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
    const std::uint64_t word = poison_word(address_ + at);
    if (std::memcmp(bytes_.data() + at, &word, word_size) != 0) continue;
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
