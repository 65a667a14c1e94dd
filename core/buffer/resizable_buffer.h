#pragma once

#include <memory>

#include "core/memory/placement.h"
#include "core/stream/work.h"
#include "tbuf/buffer/tensor_buffer.h"

namespace tbuf::detail {

/// A `shared` buffer that a runner owns, and may give another shape or new memory while callers
/// keep the pointer to it. Its views and queued work keep the memory that they have. Calls must not
/// overlap, and a call that follows a job which sizes the buffer must wait for that job.
class ResizableBuffer {
 public:
  /// Null until the first `move_to`, and never different afterwards.
  TensorBuffer* get() const { return buffer_.get(); }

  /// Finds room for `desc`, in the buffer's memory if that is large enough. It changes nothing.
  Placement room_for(const TensorDesc& desc, const DeviceRef& device) const;

  /// Makes the buffer lie at `placement`, and returns the buffer's own copy of that.
  const Placement& move_to(Placement placement);

  /// Says that a queued job calls `move_to` as it runs, so the buffer's next use waits for it.
  void expect_move_by(WorkRef job);

  /// Has any look at the buffer call `move` first, until this is called with null.
  void set_overdue_move(const std::function<void()>* move);

 private:
  std::unique_ptr<TensorBuffer> buffer_;
};

}  // namespace tbuf::detail
