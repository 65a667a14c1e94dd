#include "core/copy/device_conversion.h"

#include <algorithm>

#include "core/copy/byte_transfer.h"
#include "tbuf/abi/conversion.h"

namespace tbuf::detail {
namespace {

Span with_gaps(const Placement& tensor) {
  return tensor.piece_span(0).with(tensor.has_gaps() ? TBUF_SPAN_SPARSE : 0);
}

bool run_steps(const convert::Plan& plan, const Placement& from, const Placement& to,
               const ExecutionContext& context) {
  DeviceState& device = *to.memory().device();
  const tbuf_span read = with_gaps(from).with(TBUF_SPAN_READ).for_device();
  const tbuf_span written = with_gaps(to).with(TBUF_SPAN_WRITE).for_device();
  void* stream = context.stream_for(device);
  return std::ranges::all_of(plan.steps(), [&](const tbuf_conversion& step) {
    return device.try_call<&tbuf_backend::convert>(to.name(), &step, &written, &read, stream);
  });
}

/// The temporary is freed in the context's order, so it may go out of scope while its work is
/// still queued.
Placement temporary_on(const DeviceRef& device, const Placement& like,
                       const ExecutionContext& context) {
  Placement temporary =
      Placement::allocate(like.desc, device, MemoryKind::device,
                          {context.queues_on(*device) ? context.stream : nullptr});
  device->count_staged(temporary.piece_size());
  return temporary;
}

}  // namespace

bool has_kernels(const Memory& memory) {
  return memory.is_on_device() && memory.device()->backend().convert != nullptr;
}

void refresh_host_copy(const Placement& written, const ExecutionContext& context) {
  if (context.device_side) return;
  written.for_each_span(0, written.geometry().data_size, TBUF_SPAN_WRITE,
                        [&](const Span& span) { refresh_host_copy(span, context); });
}

bool convert_in_place(const convert::Plan& plan, const Placement& from, const Placement& to,
                      const ExecutionContext& context) {
  if (!run_steps(plan, from, to, context)) return false;
  refresh_host_copy(to, context);
  return true;
}

bool upload_and_convert(const convert::Plan& plan, const Placement& from, const Placement& to,
                        const ExecutionContext& context) {
  const Placement uploaded = temporary_on(to.memory().device(), from, context);
  Span source = from.piece_elements(0).cover(TBUF_SPAN_READ);
  source.flags &= TBUF_SPAN_SPARSE;
  Span target = uploaded.piece_span(0).part(0, source.size).with(source.flags);
  target.region = source.region;
  move_bytes(source, target, context);
  return convert_in_place(plan, uploaded, to, context);
}

bool convert_and_download(const convert::Plan& plan, const Placement& from, const Placement& to,
                          const ExecutionContext& context) {
  const DeviceRef& device = from.memory().device();
  const Placement converted = temporary_on(device, to, context);
  if (!run_steps(plan, from, converted, context)) return false;
  // The temporary is freed in its own device's order, which another device's stream ignores.
  move_bytes(converted.piece_span(0), to.piece_span(0),
             context.queues_on(*device) ? context : context.drained());
  return true;
}

}  // namespace tbuf::detail
