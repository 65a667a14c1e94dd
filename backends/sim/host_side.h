#pragma once

#include <vector>

#include "backends/sim/ledger.h"
#include "backends/sim/pages.h"

namespace tbuf::sim {

/// The host's copy of shared memory. Bytes that are current equal the device's, and the others
/// hold poison, a pattern made from their address. So whatever differs is a write that was not
/// synced, and finding it takes neither a third copy nor a trap.
class HostSide {
 public:
  HostSide(std::uint64_t size, std::uint64_t address);

  /// The device's side is their second copy.
  const Pages& pages() const { return pages_; }

  void poison(Range range);
  bool is_poison(Range range) const;

  void fetch(Range range);
  void flush(Range range);

  /// From the first to the last byte of `range` that the host has changed. May be empty.
  Range find_unsynced(const Ledger& ledger, Range range) const;

  /// The parts of a run, which is not current, that the host has left alone. A stored byte can
  /// equal its poison by chance, so a part keeps `chance_length` bytes away from any that changed.
  std::vector<Range> find_untouched(const Ledger::Run& run) const;

  /// This many bytes in a row do not equal their poison by chance.
  static constexpr std::uint64_t chance_length = 4;

 private:
  /// Large memory begins as holes, which read as zero, instead of as poison.
  bool begins_blank() const { return pages_.is_sparse(); }
  /// The first part of `range` that is not a hole, except that it may include holes.
  Range first_touched(Range range) const;
  /// The poison of the bytes from `offset` on, for as many as `for_each_chunk` gives at once.
  const std::uint8_t* poison_at(std::uint64_t offset) const;

  const std::uint64_t address_;
  const Pages pages_;
  std::uint8_t* const bytes_ = pages_.unguarded();
  std::uint8_t* const device_ = pages_.second_copy();
};

}  // namespace tbuf::sim
