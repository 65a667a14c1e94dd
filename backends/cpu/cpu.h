#pragma once

#include "tbuf/abi/backend.h"

namespace tbuf::cpu {

/// The host's own memory. Every kind is `host`, and a device address is a pointer.
const tbuf_backend& backend();

}  // namespace tbuf::cpu
