#pragma once

#include <cstddef>
#include <cstdint>

#include "backends/cuda/driver.h"
#include "tbuf/abi/backend.h"

namespace tbuf::cuda {

/// The same runs in the GPU's memory and in the host's.
struct HostTransfer {
  CUdeviceptr device;
  tbuf_region region;  ///< It has the GPU's strides. With a rank of 0 it is one run.
  std::byte* host;     ///< An upload only reads it.
  const std::uint64_t* host_strides;
  bool is_within_host = false;  ///< The GPU's side is pinned memory that it maps.

  /// The bytes that move.
  std::uint64_t size() const;
  /// The host's bytes from the first to the last, with the gaps.
  std::uint64_t host_extent() const;

  /// The same runs as they lie in a slot, with no gaps.
  tbuf_region packed() const;
  void pack(std::byte* slot) const;
  void unpack(const std::byte* slot) const;
};

/// Cuts a transfer into loads that each fit a slot once they are packed. A load is a region too:
/// some whole planes, some whole rows of one plane, or a part of one long row.
class SlotLoads {
 public:
  SlotLoads(const HostTransfer& whole, std::uint64_t slot_size);

  std::uint64_t count() const { return count_; }
  HostTransfer operator[](std::uint64_t index) const;

 private:
  const HostTransfer& whole_;
  std::uint32_t cut_axis_;  ///< A load has all of each later axis. The rank stands for the run.
  std::uint64_t step_;      ///< How much of that axis a load has.
  std::uint64_t loads_per_axis_;
  std::uint64_t count_;
};

}  // namespace tbuf::cuda
