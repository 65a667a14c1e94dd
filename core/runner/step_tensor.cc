#include "core/runner/step_tensor.h"

#include <algorithm>

#include "core/base/text.h"
#include "core/runner/buffer_fit.h"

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
    case Staging::broken_rows:
      return "The bytes of its rows do not follow each other: pass a plane with gaps only "
             "between its rows.";
    case Staging::apart:
      return "Its batch items lie apart, and an op needs them together: pass one allocation.";
    case Staging::unaligned:
      return "Its address is not a multiple of its element size: align it.";
    case Staging::op_alignment:
      return "It is not aligned as an op demands: begin it at a multiple of 256 bytes, as the "
             "runner's own buffers do.";
    case Staging::no_address:
      return "Its memory has no device address, and an op needs one: use the runner's own buffer.";
    case Staging::block:
      return "An op finds it and other tensors from one base address: use the runner's own "
             "buffers for all of them.";
    case Staging::two_homes:
      return "Two steps reach different banks: connect them to the same one.";
    case Staging::op_copy:
      return "An op copied it. An engine does so if it does not know the size beforehand: pass a "
             "buffer of the right shape. A Python callable's tensors are always copied.";
  }
  return {};
}

}  // namespace

void StepTensor::bind_input(const Placement& given) { given_ = &lie_in_buffer(given); }

void StepTensor::bind_output(const Placement& given, OutputPlan& plan) {
  given_ = &lie_in_buffer(given);
  plan_ = &plan;
}

std::optional<FixedShape> StepTensor::shape_of_buffer(const TensorDesc& estimate) const {
  if (plan_ == nullptr || plan_->room != OutputPlan::Room::unchecked) return std::nullopt;
  FixedShape shape(given_->desc.get_shape().begin(), given_->desc.get_shape().end());
  const std::int64_t items = batch_of(estimate);
  if (!was_misdescribed() && !shape.empty() && shape.size() == estimate.get_shape().size() &&
      items >= 0 && items < shape[0] && plan_->may_fill(items)) {
    shape[0] = items;
  }
  return shape;
}

const Placement& StepTensor::lie_in_buffer(const Placement& placement) {
  for (const auto& [memory, offset] : placement.pieces) {
    if (memory->kind() == MemoryKind::shared) memory->redundant_syncs().count_in(redundant_syncs_);
  }
  return *(placement_ = &placement);
}

const Placement& StepTensor::provide(const TensorDesc& desc, const ExecutionContext& context) {
  if (is_callers()) return provide_output(desc, context);
  if (!slot_) return *(placement_ = &between_steps_->hold(desc, home(), context));
  context.drain();  // The block may move.
  return *(placement_ = &in_slot_.emplace(slot_.room_for(desc)));
}

const Placement& StepTensor::provide_output(const TensorDesc& desc,
                                            const ExecutionContext& context) {
  using Room = OutputPlan::Room;
  if (plan_->room == Room::fresh) {
    plan_->result = Placement::allocate(desc, home().device, MemoryKind::device);
    return *(placement_ = &*plan_->result);
  }
  if (plan_->room == Room::unchecked) return fit_in_buffer(desc);

  const TensorDesc& promised = given_->desc;
  const bool has_type =
      desc.get_dtype() == promised.get_dtype() && desc.get_format() == promised.get_format();
  if (!given_->pieces.empty() && has_type) {
    if (desc.get_shape() == promised.get_shape() && !plan_->result) return *placement_;
    note_misdescribed();
  }
  if (plan_->room == Room::checked || !has_type) {
    fail(ErrorCode::invalid_argument, "an op gives ", desc.to_string(), ", after describing ",
         promised.to_string(),
         plan_->may_be_retried && has_type ? "; queue it again, and the buffer will follow" : "");
  }

  // The memory is new each time, so that views and queued copies of the last result stay whole.
  context.drain();
  const DeviceRef device = home().device;
  plan_->result =
      Placement::allocate(desc.with_attr("device", device->uri()), device, MemoryKind::shared);
  return lie_in_buffer(own_buffer_.move_to(*plan_->result));
}

const Placement& StepTensor::fit_in_buffer(const TensorDesc& desc) {
  plan_->result.reset();
  if (last_whole_fit_ && last_whole_fit_->first == desc &&
      last_whole_fit_->second == given_->desc) {
    return *(placement_ = given_);
  }
  const std::optional<TensorDesc> part =
      filled_by(desc, given_->desc, plan_->may_fill(batch_of(desc)));
  if (!part) refuse_buffer("output", given_->desc, desc);
  const TensorDesc labelled = labelled_like(*part, desc);
  if (labelled == given_->desc) {
    last_whole_fit_.emplace(desc, labelled);
    return *(placement_ = given_);
  }
  plan_->result = Placement{labelled, {}};
  take_first_items(*given_, *plan_->result);
  return *(placement_ = &*plan_->result);
}

const Placement& StepTensor::room_to_stage(const TensorDesc& desc, const Home& home,
                                           const ExecutionContext& context) {
  return staged_copies_[home].hold(desc, home, context);
}

void StepTensor::count_staged(std::uint64_t bytes, Staging reason) {
  reason_.store(reason, std::memory_order_relaxed);
  bytes_staged_.add(bytes);
}

RunnerStatistics::Tensor StepTensor::statistics() const {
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
