#include "core/op/slot.h"

#include "core/base/text.h"
#include "core/buffer/buffer_state.h"

namespace tbuf::detail {
namespace {

std::string remedy_for(Staging reason, const DeviceState& device) {
  switch (reason) {
    case Staging::foreign:
      return concat("It is not in the memory of ", device.uri(),
                    ": use the runner's own buffer, or one of kind shared or device there.");
    case Staging::host_op:
      return concat("An op runs on the host, which cannot use this memory: give the op an ",
                    "implementation for ", device.backend_name(), ", or pass host memory.");
    case Staging::no_kernels:
      return concat(device.uri(), " converts on the host: use memory of kind shared, or convert ",
                    "as the tensor is copied in or out.");
    case Staging::strided:
      return "Its strides leave gaps: pass a dense buffer, or put a convert step next to it.";
    case Staging::apart:
      return "Its batch items lie apart, and an op needs them together: pass one allocation.";
    case Staging::unaligned:
      return "Its address is not a multiple of its element size: align it.";
    case Staging::two_homes:
      return "Two steps reach different banks: connect them to the same one.";
  }
  return {};
}

}  // namespace

void Slot::bind(const BoundBuffer& binding) {
  binding_ = &binding;
  placement_ = &binding.placement;
  watch_syncs();
}

void Slot::watch_syncs() const {
  for (const auto& [memory, offset] : placement_->pieces) {
    if (memory->kind() == MemoryKind::shared) memory->redundant_syncs().count_in(redundant_syncs_);
  }
}

const Placement& Slot::provide(const TensorDesc& desc, const ExecutionContext& context) {
  if (binding_ == nullptr) return *(placement_ = &scratch_.hold(desc, home(), context));

  const TensorDesc& promised = binding_->placement.desc;
  const auto agrees = [](auto size, auto wanted) { return size == wanted || wanted == -1; };
  if (desc.get_dtype() != promised.get_dtype() || desc.get_format() != promised.get_format() ||
      !std::ranges::equal(desc.get_shape(), promised.get_shape(), agrees)) {
    fail(ErrorCode::invalid_argument, "an op gives ", desc.to_string(), ", after describing ",
         promised.to_string());
  }
  if (binding_->sized_by_job == nullptr) return *placement_;

  // New memory each time, so that views and queued copies of the last result stay whole.
  context.drain();
  Placement& own = BufferState::of(*binding_->sized_by_job).placement;
  own =
      Placement::allocate(promised.with_shape(desc.get_shape()), home().device, MemoryKind::shared);
  placement_ = &own;
  watch_syncs();
  return own;
}

void Slot::count_staged(std::uint64_t bytes, Staging reason) {
  reason_.store(reason, std::memory_order_relaxed);
  bytes_staged_.add(bytes);
}

RunnerStatistics::Tensor Slot::statistics() const {
  RunnerStatistics::Tensor result{name_, bytes_staged_.get(), redundant_syncs_->get()};
  if (result.bytes_staged > 0) result.remedy = remedy_for(reason_, *device_);
  if (result.redundant_syncs > 0) {
    result.remedy +=
        concat(result.remedy.empty() ? "" : " ",
               "Scopes and copies sync by themselves: drop the sync_for_read or ",
               "sync_for_write beside them, and sync the same bytes once for each job.");
  }
  return result;
}

}  // namespace tbuf::detail
