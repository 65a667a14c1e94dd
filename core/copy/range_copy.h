// Copies a range of a tensor's dense bytes to or from the host, whatever the tensor's strides and
// pieces. The range has been checked, the two do not overlap, and nothing here waits for queued
// work.
#pragma once

#include <span>

#include "core/memory/placement.h"

namespace tbuf::detail {

/// With TBUF_SPAN_SPARSE in `flags`, bytes that nothing wrote are no fault.
void load_range(const Placement& from, std::uint64_t offset, std::span<std::byte> to,
                const ExecutionContext& context, std::uint32_t flags = 0);

void store_range(const Placement& to, std::uint64_t offset, std::span<const std::byte> from,
                 const ExecutionContext& context);

}  // namespace tbuf::detail
