// Runs a batch by the best route: a device's kernel, else the host's. Nothing here waits for queued
// work.
#pragma once

#include "core/frame/batch.h"

namespace tbuf::frame {

void run_batch(const Batch& batch, const detail::ExecutionContext& context);

}  // namespace tbuf::frame
