#pragma once

#include "backends/vulkan/launcher.h"
#include "tbuf/abi/preprocessing.h"

namespace tbuf::vulkan {

/// Queues a whole batch, or returns false before any of it if the shader cannot give its bits.
bool queue_preprocessing(Launcher& launcher, const tbuf_preprocessing& work);

}  // namespace tbuf::vulkan
