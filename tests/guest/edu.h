#pragma once

#include "backends/posix/descriptor.h"

namespace tbuf::phys_test {

/// QEMU's `edu` PCI card. Its DMA engine knows physical addresses and nothing of this program.
class Edu {
 public:
  Edu();

  /// Moves fewer than 4096 bytes, by way of the card's own buffer.
  void copy(std::uint64_t to, std::uint64_t from, std::uint64_t size) const;

  /// A card that is not a bus master goes through the motions, and reaches no memory.
  void set_bus_master(bool enabled) const;

 private:
  void transfer(std::uint64_t to, std::uint64_t from, std::uint64_t size, bool to_ram) const;

  posix::Descriptor config_;
  posix::Mapping registers_;
};

}  // namespace tbuf::phys_test
