#include "core/copy/host_mapping.h"

#include "core/copy/byte_transfer.h"

namespace tbuf::detail {

/// Calls `visit(span, position in the window)`.
template <class Visit>
void HostMapping::for_each_span(Visit visit) const {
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

HostMapping::HostMapping(const Placement& placement, std::uint32_t intent,
                         const ExecutionContext& context)
    : placement_(placement), intent_(intent), running_(context) {
  Memory& memory = placement.memory();
  if (memory.is_plain()) {
    data_ = placement.piece_span(0).host();
  } else if (allows_host_access(memory)) {
    for_each_span(
        [&](const Span& span, std::uint64_t at) { data_ = begin_host_access(span, context) - at; });
  } else {
    temporary_ = host_temporary(*memory.device(), placement.name(), placement.piece_size());
    data_ = static_cast<std::byte*>(temporary_->record().host);
    for_each_span([&](const Span& span, std::uint64_t at) {
      if (span.reads()) load(span, data_ + at, context);
    });
  }
}

void HostMapping::commit() const {
  if (placement_.memory().is_plain()) return;
  for_each_span([&](const Span& span, std::uint64_t at) {
    if (!temporary_) return end_host_access(span, running_);
    if (span.writes()) store(span, data_ + at, running_);
  });
}

}  // namespace tbuf::detail
