#include "core/copy/host_mapping.h"

#include "core/copy/byte_transfer.h"

namespace tbuf::detail {

/// Calls `visit(span, position in the window)`.
template <class Visit>
void Window::for_each_span(Visit visit) const {
  // Reading gaps harms nothing, and one transfer beats many.
  if ((intent_ & TBUF_SPAN_WRITE) == 0 && placement_.has_gaps() && temporary_) {
    return visit(placement_.piece_span(0).with(intent_ | TBUF_SPAN_SPARSE), 0);
  }
  placement_.for_each_extent([&](const Span& span) {
    // Gaps that are written back must be fetched first.
    visit(span.with(intent_ | (span.is_sparse() ? TBUF_SPAN_READ : 0)),
          span.offset - placement_.pieces[0].offset);
  });
}

Window::Window(const Placement& placement, std::uint32_t intent, const Lane& lane)
    : placement_(placement), intent_(intent), lane_(lane) {
  Memory& memory = placement.memory();
  if (memory.is_plain()) {
    data_ = placement.piece_span(0).host();
  } else if (can_expose(memory)) {
    for_each_span([&](const Span& span, std::uint64_t at) { data_ = expose(span, lane) - at; });
  } else {
    temporary_ = host_temporary(*memory.device(), placement.name(), placement.piece_size());
    data_ = static_cast<std::byte*>(temporary_->record().host);
    for_each_span([&](const Span& span, std::uint64_t at) {
      if (span.reads()) load(span, data_ + at, lane);
    });
  }
}

void Window::commit() const {
  if (placement_.memory().is_plain()) return;
  for_each_span([&](const Span& span, std::uint64_t at) {
    if (!temporary_) return conceal(span, lane_);
    if (span.writes()) store(span, data_ + at, lane_);
  });
}

}  // namespace tbuf::detail
