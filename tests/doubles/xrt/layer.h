// A layer over real XRT's noop mode. It defines the few XRT functions that do nothing there, so
// that each object has its own address and a second copy on the card's side, and kernels run on
// those copies. A missing or misplaced sync then gives wrong bytes. All else is XRT's own code.
//
// There are two PCIe cards with the banks of design.h: card 0 has an M2M engine, and card 1 none.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace tbuf::xrt_layer {

/// The card's own bytes, as a kernel sees them. Throws unless one object holds them all.
std::span<std::byte> card_bytes(unsigned card, std::uint64_t address, std::size_t size);

struct Counters {
  std::uint64_t live_objects;
  std::uint64_t bytes_synced;
  std::uint64_t bytes_copied;  ///< By the M2M engine.
  std::uint64_t kernel_runs;
  std::uint64_t transfers;  ///< Syncs, and copies by the M2M engine.
};

Counters counters();

/// The next sync throws as XRT does for this errno.
void fail_next_sync(int error_number);

/// The next kernel run does nothing, and ends in this ert_cmd_state.
void fail_next_run(int state);

}  // namespace tbuf::xrt_layer
