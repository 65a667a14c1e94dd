#pragma once

#include "core/memory/placement.h"

namespace tbuf::detail {

/// Whether any pieces of the two share a byte, gaps included.
bool overlap(const Placement& a, const Placement& b);

/// The same, except that two tensors may lie in each other's gaps.
bool share_elements(const Placement& a, const Placement& b);

}  // namespace tbuf::detail
