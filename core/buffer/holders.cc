#include "core/buffer/holders.h"

#include "core/stream/host_access.h"

namespace tbuf::detail {

bool add_holder(const Placement& placement) noexcept {
  bool is_first = false;
  for (const auto& [memory, offset] : placement.pieces) {
    if (memory->add_holder() && memory->is_borrowed()) is_first = true;
  }
  return is_first;
}

void remove_holder(const Placement& placement, bool was_first) noexcept {
  for (const auto& [memory, offset] : placement.pieces) {
    const bool is_last = memory->remove_holder();
    if (!memory->is_borrowed()) {
      if (is_last && memory->has_queued_uses()) release_when_unused(*memory);
    } else if ((is_last || was_first) && !nothing_to_await()) {
      await_quietly(Footprint(Span::whole(*memory, TBUF_SPAN_WRITE)));
    }
  }
}

}  // namespace tbuf::detail
