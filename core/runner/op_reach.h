#pragma once

#include <optional>
#include <vector>

#include "core/copy/byte_transfer.h"
#include "core/op/op_instance.h"
#include "core/runner/step_tensor.h"
#include "tbuf/abi/op.h"

namespace tbuf::detail {

/// Which memory an op's clone can work on, and by what kind of address.
struct OpReach {
  enum class Mode {
    host,    ///< Pointers into host memory.
    mapped,  ///< Pointers into the device's side of a simulated device.
    native,  ///< The device's addresses and handles.
  };

  /// A place as the op sees it: an address, or an offset in the memory that has this handle.
  struct Position {
    std::uint64_t handle;
    std::uint64_t number;

    bool operator==(const Position&) const = default;
  };

  static OpReach of(OpInstance& clone, const DeviceRef& device);

  MemoryKind kind() const { return mode == Mode::host ? MemoryKind::host : MemoryKind::device; }

  /// Says why the op cannot use a tensor where it lies, or nothing if it can.
  std::optional<Staging> objection(const Placement& placement, std::uint64_t alignment) const;

  /// Returns, for each batch item, the start of the block in which it would lie at `offset`. The op
  /// must have no objection to the tensor.
  std::vector<Position> block_starts(const Placement& placement, std::uint64_t offset) const;

  /// Returns the bytes of one piece that the op works on. `intent` is TBUF_SPAN_*.
  static Span span_of(const Placement& placement, std::size_t piece, std::uint32_t intent);

  /// Gives the op's address for a span, which carries its intent. If that is a pointer, this adds
  /// to `accesses` one that must be committed after the op.
  tbuf_location locate(const Span& span, const ExecutionContext& context,
                       std::vector<HostAccess>& accesses) const;

  DeviceRef device;
  Mode mode;
  bool is_queued;  ///< It works on the job's stream, where a host op completes its work.
  bool needs_contiguous;
  bool takes_strides;
};

}  // namespace tbuf::detail
