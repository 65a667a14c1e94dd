#include "core/copy/host_mapping.h"

namespace tbuf::detail {
namespace {

/// Plain memory needs no call, so its exact span is not worth working out.
Span span_to_map(const Placement& tensor, std::uint32_t intent) {
  if (tensor.is_dense() || tensor.memory().is_plain()) return tensor.piece_span(0).with(intent);
  return tensor.piece_elements(0).cover(intent);
}

/// A mirror is the caller's, who may be reading it, so queued work and jobs leave it alone.
bool would_use_mirror(const Memory& memory, const ExecutionContext& context) {
  return context.device_side && memory.is_on_device() && memory.has_flag(TBUF_MEMORY_MIRRORED) &&
         memory.device()->backend().map == nullptr;
}

}  // namespace

HostMapping::HostMapping(const Placement& tensor, std::uint32_t intent,
                         const ExecutionContext& context)
    : HostMapping(span_to_map(tensor, intent), false, context) {}

HostMapping::HostMapping(const Elements& block, std::uint32_t intent,
                         const ExecutionContext& context)
    : HostMapping(block.cover(intent), true, context) {}

HostMapping::HostMapping(Span span, bool packs, const ExecutionContext& context)
    : span_(std::move(span)), strides_(own_strides(span_)), context_(context) {
  // Gaps that are written back must be fetched first.
  if (span_.is_sparse()) span_.flags |= TBUF_SPAN_READ;
  Memory& memory = *span_.memory;
  if (allows_host_access(memory) && !would_use_mirror(memory, context)) {
    data_ = in_place_.emplace(span_, context).data();
    return;
  }
  if (packs) strides_ = packed_strides(span_);
  temporary_ =
      host_temporary(*memory.device(), span_.name, packs ? span_.byte_count() : span_.size);
  data_ = static_cast<std::byte*>(temporary_->record().host);
  if (span_.reads()) load(span_, data_, strides_, context);
}

std::uint64_t HostMapping::stride_of(std::uint64_t stride, int bits) const {
  for (std::uint32_t axis = 0; span_.region && axis < span_.region->rank; ++axis) {
    // The region may have merged several of the block's axes into one.
    const std::uint64_t steps = stride * bits / 8 / span_.region->strides[axis];
    if (steps > 0) return steps * strides_[axis] * 8 / bits;
  }
  return stride;
}

void HostMapping::commit() {
  if (in_place_) return in_place_->commit();
  if (span_.writes()) store(span_, data_, strides_, context_);
}

}  // namespace tbuf::detail
