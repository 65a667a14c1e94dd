#pragma once

#include "core/convert/plan/plan.h"
#include "core/memory/placement.h"

namespace tbuf::detail {

/// Converts with a backend's kernels, if one side's device has them and only the narrower side
/// then crosses the bus. False leaves the work to the host. Both sides are in one piece;
/// `keeps_some` says that the plan does not write every byte of `to`.
bool convert_on_device(const convert::Plan& plan, const Placement& from, const Placement& to,
                       bool keeps_some, const ExecutionContext& context);

}  // namespace tbuf::detail
