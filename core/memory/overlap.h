#pragma once

#include "core/memory/placement.h"

namespace tbuf::detail {

/// Whether a copy from `a` to `b` would write a byte that it reads, short gaps included.
bool overlap(const Placement& a, const Placement& b);

/// Whether some byte holds an element of each. Two tensors may lie in each other's gaps.
bool share_elements(const Placement& a, const Placement& b);

}  // namespace tbuf::detail
