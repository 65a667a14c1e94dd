#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "backends/sim/ledger.h"
#include "backends/sim/mapping.h"

namespace tbuf::sim {

/// The host's copy of shared memory. Bytes that are current equal the device's, and the others
/// hold poison, a pattern made from their address. So whatever differs is a write that was not
/// synced, and finding it takes neither a third copy nor a trap.
class HostSide {
 public:
  HostSide(std::uint64_t size, std::uint64_t address, std::uint8_t* device);

  /// What the program uses, and what is guarded. The other members work through a second mapping.
  std::uint8_t* pointer() const { return visible_.data(); }

  void poison(Range range);
  bool is_poison(Range range) const;

  void fetch(Range range);
  void flush(Range range);

  /// From the first to the last byte of `range` that the host has changed. May be empty.
  Range find_unsynced(const Ledger& ledger, Range range) const;

  /// The parts of a run, which is not current, that the host has left alone. A stored byte can
  /// equal its poison by chance, so a part keeps `chance_length` bytes away from any that changed.
  std::vector<Range> find_untouched(const Ledger::Run& run) const;

  /// Comes before a fork. Appends a copy of the bytes to `copies`, which it makes if that is null.
  void copy_for_child(std::shared_ptr<MemoryFile>& copies) noexcept;
  /// Comes in the child, which then no longer shares pages with its parent. Every page is open
  /// afterwards. It returns false if there was no room for the copy, and the bytes are lost.
  bool adopt_copy(const std::shared_ptr<MemoryFile>& copies) noexcept;

  /// This many bytes in a row do not equal their poison by chance.
  static constexpr std::uint64_t chance_length = 4;

 private:
  /// Large memory begins as holes, which read as zero, instead of as poison.
  bool begins_blank() const { return file_ != nullptr; }
  /// The first part of `range` that is not a hole.
  Range first_data(Range range) const;
  /// The same, except that it may include holes.
  Range first_touched(Range range) const;
  void write_poison(Range range, std::uint8_t* to) const;

  std::uint64_t size_;
  std::uint64_t address_;
  std::uint8_t* device_;
  std::shared_ptr<MemoryFile> file_;  ///< It stays open only so that holes can be found.
  std::uint64_t file_offset_;
  std::optional<std::uint64_t> copy_offset_;  ///< Where `copy_for_child` put the bytes.
  Mapping visible_;
  Mapping bytes_;
};

}  // namespace tbuf::sim
