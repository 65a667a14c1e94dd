#include "tests/conformance/planted_backend.h"

const tbuf_backend* tbuf_backend_entry() { return &tbuf::conformance::planted_backend(); }
