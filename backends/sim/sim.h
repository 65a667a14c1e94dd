#pragma once

#include "tbuf/abi/backend.h"

namespace tbuf::sim {

/// A non-coherent accelerator in host memory, which reports what would go wrong on a real one.
const tbuf_backend& backend();

}  // namespace tbuf::sim
