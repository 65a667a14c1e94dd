// What programs give without the library: on plain arrays, and on non-coherent hardware.
#pragma once

#include "tests/model/program.h"

namespace tbuf::model {

/// Runs the program on one array, a step at a time.
Reads plain_reads(const Program& program);

/// What docs/sanitizer.md says that sim may miss. Each excuse includes those before it.
enum class Excuse {
  none,
  others_memory,     ///< An early raw access to it, or a race with work in which sim has no part.
  beside_a_store,    ///< A stale read within 64 bytes of an unsynced raw write.
  after_a_callback,  ///< A missing wait for work whose callback may have run.
};

/// Whether it reads anything else on some legal hardware, where syncs are DMA and queued work runs
/// at once or as late as it can. The faults that `excuse` names do no harm there.
bool can_go_wrong(const Program& program, const Reads& right, Excuse excuse = Excuse::none);

}  // namespace tbuf::model
