#pragma once

#include <optional>

#include "core/copy/byte_transfer.h"
#include "core/memory/placement.h"

namespace tbuf::detail {

/// Some elements where host code can read or write them: in place if their memory allows, and
/// otherwise in a temporary. It borrows its arguments, and the context must be drained.
class HostMapping {
 public:
  /// Maps a tensor in one piece, at its own strides. `intent` is TBUF_SPAN_*.
  HostMapping(const Placement& tensor, std::uint32_t intent, const ExecutionContext& context);

  /// Maps a block. A temporary leaves out the gaps between long runs, so use `stride_of`.
  HostMapping(const Elements& block, std::uint32_t intent, const ExecutionContext& context);

  /// The byte in which the first element lies.
  std::byte* data() const { return data_; }

  /// Returns what one of the block's strides is in the mapping. Both count elements of `bits`.
  std::uint64_t stride_of(std::uint64_t stride, int bits) const;

  /// Ends the mapping's use, and hands what was written to the device.
  void commit();

 private:
  HostMapping(Span span, bool packs, const ExecutionContext& context);

  Span span_;
  HostStrides strides_;
  const ExecutionContext& context_;
  std::optional<HostAccess> in_place_;
  MemoryRef temporary_;
  std::byte* data_ = nullptr;
};

}  // namespace tbuf::detail
