#pragma once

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
  void flush(const Ledger::Run& run);

  /// From the first to the last byte of `range` that the host has changed. May be empty.
  Range find_unsynced(const Ledger& ledger, Range range) const;

  /// The parts of a run, which is not current, that the host has left alone. A stored byte can
  /// equal its poison by chance, so a part keeps `chance_length` bytes away from any that changed.
  std::vector<Range> find_untouched(const Ledger::Run& run) const;

  /// This many bytes in a row do not equal their poison by chance.
  static constexpr std::uint64_t chance_length = 4;

 private:
  class File {
   public:
    explicit File(std::uint64_t size);
    File(const File&) = delete;
    File& operator=(const File&) = delete;
    ~File() { close(); }

    int descriptor() const { return descriptor_; }
    void close();

   private:
    int descriptor_;
  };

  /// Large memory begins as holes, which read as zero, instead of as poison.
  bool begins_blank() const { return file_.descriptor() >= 0; }
  /// The first part of `range` that is not a hole.
  Range first_touched(Range range) const;
  void write_poison(Range range, std::uint8_t* to) const;

  std::uint64_t address_;
  std::uint8_t* device_;
  File file_;
  Mapping visible_;
  Mapping bytes_;
};

}  // namespace tbuf::sim
