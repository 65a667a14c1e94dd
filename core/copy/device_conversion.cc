#include "core/copy/device_conversion.h"

#include "core/copy/byte_transfer.h"
#include "tbuf/abi/conversion.h"

namespace tbuf::detail {
namespace {

bool has_kernels(const Memory& memory) {
  return memory.is_on_device() && memory.device()->backend().convert != nullptr;
}

Span whole(const Placement& placement) {
  return placement.piece_span(0).with(placement.has_gaps() ? TBUF_SPAN_SPARSE : 0);
}

bool run_steps(const convert::Plan& plan, const Span& from, const Span& to,
               const ExecutionContext& context) {
  DeviceState& device = *to.memory->device();
  const tbuf_span read = from.with(TBUF_SPAN_READ).for_device();
  const tbuf_span written = to.with(TBUF_SPAN_WRITE).for_device();
  void* stream = context.stream_for(device);
  return std::ranges::all_of(plan.steps(), [&](const tbuf_conversion& step) {
    return device.try_call<&tbuf_backend::convert>(to.name, &step, &written, &read, stream);
  });
}

/// Freed in the context's order, so it may go out of scope while its work is still queued.
Placement temporary_on(const DeviceRef& device, const Placement& like,
                       const ExecutionContext& context) {
  Placement temporary = Placement::allocate(like.desc, device, MemoryKind::device,
                                            context.queues_on(*device) ? context.stream : nullptr);
  device->count_staged(temporary.piece_size());
  return temporary;
}

}  // namespace

bool convert_on_device(const convert::Plan& plan, const Placement& from, const Placement& to,
                       bool keeps_some, const ExecutionContext& context) {
  const Memory& source = from.memory();
  const Memory& target = to.memory();
  if (!has_kernels(source) && !has_kernels(target)) return false;

  const auto write_target = [&](const Placement& on_its_device) {
    if (!run_steps(plan, whole(on_its_device), whole(to), context)) return false;
    to.for_each_extent([&](const Span& span) { refresh_host_copy(span, context); });
    return true;
  };
  if (has_kernels(source) && has_kernels(target) &&
      source.device()->shares_addresses_with(*target.device())) {
    return write_target(from);
  }

  // A result that must end on both sides of shared memory crosses the bus whole anyway.
  const bool comes_back = !context.device_side && target.kind() == MemoryKind::shared;
  if (has_kernels(target) && !comes_back && from.piece_size() <= to.piece_size()) {
    const Placement uploaded = temporary_on(target.device(), from, context);
    move_bytes(whole(from), whole(uploaded), context);
    return write_target(uploaded);
  }
  if (has_kernels(source) && !keeps_some && !to.has_gaps() &&
      to.piece_size() <= from.piece_size()) {
    const Placement converted = temporary_on(source.device(), to, context);
    if (!run_steps(plan, whole(from), whole(converted), context)) return false;
    // The temporary is freed in its own device's order, which another device's stream ignores.
    move_bytes(whole(converted), whole(to),
               context.queues_on(*source.device()) ? context : context.drained());
    return true;
  }
  return false;
}

}  // namespace tbuf::detail
