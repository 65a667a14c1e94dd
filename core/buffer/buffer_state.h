#pragma once

#include <mutex>

#include "core/memory/placement.h"
#include "core/stream/work.h"
#include "tbuf/buffer/tensor_buffer.h"

namespace tbuf::detail {

/// What lies behind a TensorBuffer.
struct BufferState {
  /// Makes one of the library's own buffers.
  static std::unique_ptr<TensorBuffer> make_buffer(Placement placement);

  /// Returns where a buffer lies, for a call that is about to use it. Throws if it is null, or if
  /// an error was left with its memory. `role` names it in the first case.
  static const Placement& use(TensorBuffer* buffer, const char* role = "the buffer");

  const TensorDesc& desc() const {
    catch_up();
    return placement_.desc;
  }

  /// Returns where the buffer lies. A subclass is asked for that at the first call.
  const Placement& located() {
    catch_up();
    if (subclass_) [[unlikely]] {
      std::call_once(subclass_->located, [this] { locate_subclass(); });
    }
    return placement_;
  }

  /// An instance of a user's class, which has no pieces until it is asked for them.
  struct Subclass {
    TensorBuffer& buffer;
    TensorBuffer::location_t location;
    AddressSpace space;
    std::once_flag located{};
  };

  explicit BufferState(Placement placement, std::unique_ptr<Subclass> subclass = {})
      : placement_(std::move(placement)), subclass_(std::move(subclass)) {}

  /// Returns null for one of the library's own buffers.
  const Subclass* subclass() const { return subclass_.get(); }

 private:
  friend class ResizableBuffer;
  class OwnBuffer;
  class SubclassMemory;

  static BufferState& of(const TensorBuffer& buffer) { return buffer.state_; }

  void catch_up() const {
    if (const auto* move = overdue_move_.load(std::memory_order_acquire)) [[unlikely]] {
      (*move)();
    }
  }

  void move_to(Placement placement);
  void expect_move_by(WorkRef job) { sizing_job_ = std::move(job); }
  void set_overdue_move(const std::function<void()>* move) { overdue_move_ = move; }
  void locate_subclass();

  Placement placement_;
  const std::unique_ptr<Subclass> subclass_;
  std::atomic<const std::function<void()>*> overdue_move_{nullptr};
  WorkRef sizing_job_;  // This queued work gives the buffer another placement as it runs.
};

/// Throws `out_of_range` unless `count` units from `first` lie within `total`.
void check_range(const TensorDesc& desc, const char* action, std::uint64_t first,
                 std::uint64_t count, std::uint64_t total, const char* unit = "bytes");

/// Returns just the batch items that hold a range of a tensor whose items lie apart, and makes
/// `offset` count from the first of them. A call on one item then costs the same in any batch.
std::optional<Placement> items_holding(const Placement& tensor, std::uint64_t& offset,
                                       std::uint64_t size);

}  // namespace tbuf::detail
