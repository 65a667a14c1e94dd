// Copies whole tensors by the best route. Nothing here waits for queued work.
#pragma once

#include <optional>

#include "core/convert/plan/plan.h"
#include "core/memory/placement.h"

namespace tbuf::detail {

/// The first batch items of `to`, if the source has fewer and they are all that the copy touches.
std::optional<Placement> filled_part(const convert::Plan& plan, const Placement& from,
                                     const Placement& to);

/// `plan` was made from these descriptions and options.
void copy_tensor(const convert::Plan& plan, const Placement& from, const Placement& to,
                 const CopyOptions& options, const ExecutionContext& context);

/// Plans it too, with no options.
void copy_tensor(const Placement& from, const Placement& to, const ExecutionContext& context);

/// These take a checked range of the tensor's dense bytes, whatever its strides and pieces.
void load_range(const Placement& from, std::uint64_t offset, std::span<std::byte> to,
                const ExecutionContext& context, std::uint32_t span_flags = 0);
void store_range(const Placement& to, std::uint64_t offset, std::span<const std::byte> from,
                 const ExecutionContext& context);

void fill_tensor(const Placement& to, std::uint8_t value, const ExecutionContext& context);

}  // namespace tbuf::detail
