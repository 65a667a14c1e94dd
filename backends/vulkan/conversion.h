#pragma once

#include "backends/vulkan/launcher.h"
#include "tbuf/abi/conversion.h"

namespace tbuf::vulkan {

/// Queues one step of a converting copy, or returns false if the shader cannot give its bits.
bool queue_conversion(Launcher& launcher, const tbuf_conversion& step, const Slice& to,
                      const Slice& from);

}  // namespace tbuf::vulkan
