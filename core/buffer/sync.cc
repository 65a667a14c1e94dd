// The syncs that users of data() make by hand.
#include "core/buffer/buffer_state.h"

namespace tbuf {
namespace {

using detail::BufferState;
using detail::Placement;
using detail::Span;

/// Whether one sync may cover both runs: it touches no granule that theirs would not.
bool can_merge(const Span& run, const Span& next) {
  if (run.memory != next.memory || next.offset < run.offset + run.size ||
      !run.memory->is_on_device() || run.memory->has_flag(TBUF_MEMORY_MIRRORED)) {
    return false;
  }
  return next.offset - (run.offset + run.size) < run.memory->device()->info().sync_granularity;
}

void sync_range(const Placement& placement, std::uint64_t offset, std::uint64_t size,
                tbuf_direction direction) {
  placement.await(offset, size, direction == TBUF_TO_HOST ? TBUF_SPAN_READ : TBUF_SPAN_WRITE);
  if (placement.memory().kind() != MemoryKind::shared) return;
  const auto sync = [direction](const Span& span) { span.memory->sync(span, direction, {}); };
  if (size == placement.geometry().data_size && !placement.has_gaps()) {
    return placement.for_each_extent(sync);
  }
  std::optional<Span> pending;
  placement.for_each_run(offset, size, [&](const Span& run) {
    if (pending && placement.has_gaps() && can_merge(*pending, run)) {
      pending = pending->part(0, run.offset + run.size - pending->offset).with(TBUF_SPAN_SPARSE);
      return;
    }
    if (pending) sync(*pending);
    pending = run;
  });
  if (pending) sync(*pending);
}

void sync_as_vart(const Placement& placement, std::uint64_t offset, std::uint64_t size,
                  tbuf_direction direction) {
  const detail::Geometry& layout = placement.geometry();
  detail::check_range(placement.desc, "sync", offset, size, layout.data_size);
  if (size == 0) return;
  const std::size_t item_size = layout.dense_item_size();
  if (offset + size > item_size) return sync_range(placement, offset, size, direction);
  if (size == item_size) return sync_range(placement, 0, layout.data_size, direction);
  for (std::size_t item = 0; item < layout.batch; ++item) {
    sync_range(placement, item * item_size + offset, size, direction);
  }
}

}  // namespace

void TensorBuffer::sync_for_read() {
  const Placement& placement = BufferState::use(this);
  sync_range(placement, 0, placement.geometry().data_size, TBUF_TO_HOST);
}

void TensorBuffer::sync_for_write() {
  const Placement& placement = BufferState::use(this);
  sync_range(placement, 0, placement.geometry().data_size, TBUF_TO_DEVICE);
}

void TensorBuffer::sync_for_read(std::uint64_t offset, std::size_t size) {
  sync_as_vart(BufferState::use(this), offset, size, TBUF_TO_HOST);
}

void TensorBuffer::sync_for_write(std::uint64_t offset, std::size_t size) {
  sync_as_vart(BufferState::use(this), offset, size, TBUF_TO_DEVICE);
}

}  // namespace tbuf
