#include "core/buffer/buffer_state.h"

#include "core/base/text.h"
#include "core/buffer/holders.h"
#include "core/stream/completion.h"

namespace tbuf::detail {

// The state is its first base, so that one allocation holds both and the state lives longer.
class BufferState::OwnBuffer final : private BufferState, public TensorBuffer {
 public:
  explicit OwnBuffer(Placement&& where)
      : BufferState(std::move(where)),
        TensorBuffer(static_cast<BufferState&>(*this)),
        is_first_holder_(add_holder(placement_)) {}

  ~OwnBuffer() override { remove_holder(placement_, is_first_holder_); }

 private:
  ItemAddress locate_item(std::size_t) override { return {}; }  // Its placement already says.

  const bool is_first_holder_;
};

std::unique_ptr<TensorBuffer> BufferState::make_buffer(Placement placement) {
  return std::make_unique<OwnBuffer>(std::move(placement));
}

void BufferState::move_to(Placement placement) {
  add_holder(placement);
  remove_holder(std::exchange(placement_, std::move(placement)), false);
}

const Placement& BufferState::use(TensorBuffer* buffer, const char* role) {
  if (buffer == nullptr) fail(ErrorCode::invalid_argument, role, " is null");
  BufferState& state = of(*buffer);
  if (const WorkRef& job = state.sizing_job_) {
    require_threads(*job->backlog);
    wait_on_host_quietly(job);
    if (const std::exception_ptr error = take_unreported_error(*job)) std::rethrow_exception(error);
  }
  const Placement& placement = state.located();
  if (Memory::any_has_deferred()) [[unlikely]] {
    for (const Piece& piece : placement.pieces) piece.memory->raise_deferred();
  }
  return placement;
}

void check_range(const TensorDesc& desc, const char* action, std::uint64_t first,
                 std::uint64_t count, std::uint64_t total, const char* unit) {
  if (first > total || count > total - first) {
    fail(ErrorCode::out_of_range, "cannot ", action, " ", count, " ", unit, " at offset ", first,
         ": tensor ", desc.to_string(), " has ", total, " ", unit);
  }
}

std::optional<Placement> items_holding(const Placement& tensor, std::uint64_t& offset,
                                       std::uint64_t size) {
  if (!tensor.lies_apart() || size == 0) return std::nullopt;
  const std::uint64_t item_size = tensor.geometry().dense_item_size();
  if (item_size == 0 || size == tensor.geometry().data_size) return std::nullopt;
  const std::uint64_t first = offset / item_size;
  offset -= first * item_size;
  return tensor.slice(first, (offset + size - 1) / item_size + 1);
}

}  // namespace tbuf::detail
