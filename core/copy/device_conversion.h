// Converting copies by a backend's kernels. Both tensors are in one piece. Each function returns
// false, and leaves the work to the host, if the backend declines.
#pragma once

#include "core/convert/plan/plan.h"
#include "core/memory/placement.h"

namespace tbuf::detail {

bool has_kernels(const Memory& memory);

/// Call this after a kernel wrote a tensor, to make its host side as current as the context
/// promises.
void refresh_host_copy(const Placement& written, const ExecutionContext& context);

/// Both tensors lie on one piece of hardware.
bool convert_in_place(const convert::Plan& plan, const Placement& from, const Placement& to,
                      const ExecutionContext& context);

/// Copies the source as it is to the target's device, and converts there.
bool upload_and_convert(const convert::Plan& plan, const Placement& from, const Placement& to,
                        const ExecutionContext& context);

/// Converts on the source's device, and copies the result. The plan writes every byte of `to`.
bool convert_and_download(const convert::Plan& plan, const Placement& from, const Placement& to,
                          const ExecutionContext& context);

}  // namespace tbuf::detail
