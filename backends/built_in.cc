// The backends that are part of libtbuf.so. All others are plugins.
#include "backends/cpu/cpu.h"
#include "backends/sim/sim.h"
#include "core/plugin/backend_registry.h"

std::vector<const tbuf_backend*> tbuf::detail::built_in_backends() {
  return {&cpu::backend(), &sim::backend()};
}
