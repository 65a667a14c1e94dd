// The syncs that users of data() make by hand.
#include "core/buffer/buffer_state.h"
#include "core/copy/backend_calls.h"
#include "core/stream/host_access.h"

namespace tbuf {
namespace {

using detail::BufferState;
using detail::Placement;
using detail::Span;

/// A sync by hand takes no gaps along, since the host's side of those may be stale or dirty.
void sync_range(const Placement& placement, std::uint64_t offset, std::uint64_t size,
                tbuf_direction direction) {
  const auto sync = [direction](const Span& span) {
    if (!detail::nothing_to_await()) {
      await(detail::Footprint(
          span.with(direction == TBUF_TO_HOST ? TBUF_SPAN_READ : TBUF_SPAN_WRITE)));
    }
    if (span.memory->kind() == MemoryKind::shared) detail::backend::sync(span, direction, {});
  };
  if (placement.is_dense()) return placement.for_each_run(offset, size, sync);
  placement.for_each_block(offset, size, [&](const detail::Elements& block, std::uint64_t) {
    block.for_each_exact_span(sync);
  });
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

std::size_t TensorBuffer::sync_granularity() const {
  std::uint64_t widest = 1;
  for (const detail::Piece& piece : state_.located().pieces) {
    if (piece.memory->kind() != MemoryKind::shared) continue;
    widest = std::max(widest, piece.memory->record().sync_granularity);
  }
  return std::min<std::uint64_t>(widest, SIZE_MAX);
}

}  // namespace tbuf
