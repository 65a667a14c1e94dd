#pragma once

#include "tbuf/abi/conversion.h"

namespace tbuf::convert {

/// Runs one step on the host.
void execute(const tbuf_conversion& step, const void* from, void* to);

}  // namespace tbuf::convert
