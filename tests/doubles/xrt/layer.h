// A layer over real XRT's noop mode. It defines the few XRT functions that do nothing there, so
// that each object has its own address and a second copy on the card's side, and kernels run on
// those copies. A missing or misplaced sync then gives wrong bytes. All else is XRT's own code.
//
// Unless a Machine says otherwise, it plays XRT 2.13 and two Alveo cards with the banks of
// design.h. Card 0 has an M2M engine, and card 1 none.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace tbuf::xrt_layer {

enum class Board {
  alveo,
  alveo_with_m2m,
  alveo_without_dma,     ///< A "NoDMA" platform, which has an M2M engine.
  alveo_without_xclbin,  ///< It has no bank until one is loaded.
  zynq,  ///< Its banks are one memory, behind a cache that the fabric does not snoop.
  ryzen_npu,
};

/// The later one keeps every xclbin's metadata, drops the driver's answer to a sync or a copy, and
/// throws a system_error for a failed allocation. It is still called through 2.13's headers.
enum class Release { v2_13, v2_16 };

/// Sets what the layer plays while it lives. No XRT device may be open as it begins or ends.
class Machine {
 public:
  Machine(const std::vector<Board>& boards, Release release);
  Machine(const Machine&) = delete;
  Machine& operator=(const Machine&) = delete;
  ~Machine();
};

/// The `id` that `make_xclbin` was given for the design that the card runs, or 0.
std::uint8_t loaded_design(unsigned card);

/// The card's own bytes, as a kernel sees them. Throws unless one object holds them all.
std::span<std::byte> card_bytes(unsigned card, std::uint64_t address, std::size_t size);

struct Counters {
  std::uint64_t live_objects;
  std::uint64_t bytes_synced;
  std::uint64_t bytes_copied;  ///< By the M2M engine.
  std::uint64_t kernel_runs;
  std::uint64_t transfers;  ///< Syncs, and copies by the M2M engine.
  std::uint64_t syncs_of_freed_heap;
  std::uint64_t xclbin_loads;
  std::uint64_t object_arguments;  ///< Kernel arguments that were set as an xrt::bo.
};

Counters counters();

/// The driver fails the next sync with this errno.
void fail_next_sync(int error_number);

/// The next kernel run does nothing, and ends in this ert_cmd_state.
void fail_next_run(int state);

/// Lets the kernel that last timed out do its work after all. It has no software reset.
void finish_hung_run();

}  // namespace tbuf::xrt_layer
