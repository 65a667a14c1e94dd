#pragma once

#include "core/memory/placement.h"

namespace tbuf::detail {

/// A tensor in one piece, at its own strides, where host code can read or write it: in place if
/// the memory allows, else in a temporary. It borrows its arguments, and the context must be
/// drained.
class HostMapping {
 public:
  /// `intent` is TBUF_SPAN_*.
  HostMapping(const Placement& placement, std::uint32_t intent, const ExecutionContext& context);

  std::byte* data() const { return data_; }

  /// Ends its use, and hands what was written to the device.
  void commit() const;

 private:
  template <class Visit>
  void for_each_span(Visit visit) const;

  const Placement& placement_;
  const std::uint32_t intent_;
  const ExecutionContext& running_;
  MemoryRef temporary_;
  std::byte* data_ = nullptr;
};

}  // namespace tbuf::detail
