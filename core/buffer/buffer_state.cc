#include "core/buffer/buffer_state.h"

#include "core/device/timeline.h"
#include "core/types/text.h"

namespace tbuf::detail {

// The state is its first base, so that one allocation holds both and the state lives longer.
class BufferState::OwnBuffer final : private BufferState, public TensorBuffer {
 public:
  explicit OwnBuffer(Placement where)
      : BufferState{std::move(where)}, TensorBuffer(static_cast<BufferState&>(*this)) {}

  ~OwnBuffer() override {
    if (timeline::is_idle()) return;
    placement.for_each_extent([](const Span& span) {
      if (span.memory->is_borrowed()) timeline::await_quietly(span.with(TBUF_SPAN_WRITE));
    });
  }

 private:
  ItemAddress locate_item(std::size_t) override { return {}; }  // Its placement already says.
};

std::unique_ptr<TensorBuffer> BufferState::make_buffer(Placement placement) {
  return std::make_unique<OwnBuffer>(std::move(placement));
}

const Placement& BufferState::use(TensorBuffer* buffer, const char* role) {
  if (buffer == nullptr) fail(ErrorCode::invalid_argument, role, " is null");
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
