#include "core/buffer/buffer_state.h"

#include "core/base/text.h"
#include "core/stream/dependency_tracker.h"

namespace tbuf::detail {

// The state is its first base, so that one allocation holds both and the state lives longer.
class BufferState::OwnBuffer final : private BufferState, public TensorBuffer {
 public:
  explicit OwnBuffer(Placement where)
      : BufferState{std::move(where)}, TensorBuffer(static_cast<BufferState&>(*this)) {
    for (const Piece& piece : placement.pieces) {
      if (piece.memory->is_borrowed() && piece.memory->add_borrower()) is_first_borrower_ = true;
    }
  }

  // A view leaves the waiting to the buffer that it came from, while that lives.
  ~OwnBuffer() override {
    for (const auto& [memory, offset] : placement.pieces) {
      if (!memory->is_borrowed() || !(memory->remove_borrower() || is_first_borrower_)) continue;
      timeline::await_quietly({memory.get(), 0, memory->record().size, "", 0, TBUF_SPAN_WRITE});
    }
  }

 private:
  ItemAddress locate_item(std::size_t) override { return {}; }  // Its placement already says.

  bool is_first_borrower_ = false;
};

std::unique_ptr<TensorBuffer> BufferState::make_buffer(Placement placement) {
  return std::make_unique<OwnBuffer>(std::move(placement));
}

void BufferState::await_size() const {
  sizing_job->wait();
  timeline::observe(*sizing_job);
  const auto is_the_job = [this](const Work& work) { return &work == sizing_job.get(); };
  if (const auto error = timeline::take_error(is_the_job)) std::rethrow_exception(error);
}

const Placement& BufferState::use(TensorBuffer* buffer, const char* role) {
  if (buffer == nullptr) fail(ErrorCode::invalid_argument, role, " is null");
  if (of(*buffer).sizing_job) of(*buffer).await_size();
  const Placement& placement = of(*buffer).located();
  for (const Piece& piece : placement.pieces) piece.memory->raise_deferred();
  return placement;
}

void check_range(const TensorDesc& desc, const char* action, std::uint64_t first,
                 std::uint64_t count, std::uint64_t total, const char* unit) {
  if (first > total || count > total - first) {
    fail(ErrorCode::out_of_range, "cannot ", action, " ", count, " ", unit, " at offset ", first,
         ": tensor ", desc.to_string(), " has ", total, " ", unit);
  }
}

}  // namespace tbuf::detail
