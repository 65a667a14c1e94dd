#pragma once

#include "tbuf/abi/backend.h"

namespace tbuf::conformance {

/// A small non-coherent device with streams of its own. "planted" is right, and "planted:FLAW" has
/// the one flaw of that name.
const tbuf_backend& planted_backend();

}  // namespace tbuf::conformance
