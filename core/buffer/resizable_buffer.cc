#include "core/buffer/resizable_buffer.h"

#include "core/buffer/buffer_state.h"

namespace tbuf::detail {

Placement ResizableBuffer::room_for(const TensorDesc& desc, const DeviceRef& device) const {
  if (buffer_) {
    const Placement& now = BufferState::of(*buffer_).located();
    if (desc.get_storage_size() <= now.memory().record().size) return {desc, now.pieces};
  }
  return Placement::allocate(desc, device, MemoryKind::shared);
}

const Placement& ResizableBuffer::move_to(Placement placement) {
  if (buffer_) {
    BufferState::of(*buffer_).move_to(std::move(placement));
  } else {
    buffer_ = BufferState::make_buffer(std::move(placement));
  }
  return BufferState::of(*buffer_).located();
}

void ResizableBuffer::set_overdue_move(const std::function<void()>* move) {
  if (buffer_) BufferState::of(*buffer_).set_overdue_move(move);
}

void ResizableBuffer::expect_move_by(WorkRef job) {
  BufferState::of(*buffer_).expect_move_by(std::move(job));
}

}  // namespace tbuf::detail
