// Counts the buffers and scopes through which the program holds some memory. Queued work keeps
// memory alive too, but is no holder.
#pragma once

#include "core/memory/placement.h"

namespace tbuf::detail {

/// Returns whether this is the first holder of some borrowed memory.
bool add_holder(const Placement& placement) noexcept;

/// Borrowed memory may go when its first or its last holder does, so those two wait for the queued
/// work on it. Any other memory is released as soon as its holders and that work are gone.
void remove_holder(const Placement& placement, bool was_first) noexcept;

}  // namespace tbuf::detail
