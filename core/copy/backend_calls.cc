#include "core/copy/backend_calls.h"

#include <algorithm>
#include <cstring>

#include "core/convert/execute.h"
#include "core/diagnostics/trace.h"

namespace tbuf::detail {
namespace {

/// Reading a gap harms nothing, and one this short costs less than a further call.
constexpr std::uint64_t cheap_gap = 4096;

/// Returns the span with the inner axes whose gaps are below `limit` joined into its runs.
Span join_runs(Span span, std::uint64_t limit) {
  if (!span.region) return span;
  tbuf_region region = *span.region;
  for (; region.rank > 0 && region.strides[region.rank - 1] - region.run_size < limit;
       --region.rank) {
    if (region.strides[region.rank - 1] > region.run_size) span.flags |= TBUF_SPAN_SPARSE;
    region.run_size = enclosing_size(region, region.rank - 1);
  }
  span.region = region.rank > 0 ? std::make_shared<const tbuf_region>(region) : nullptr;
  return span;
}

/// Joins runs for a sync where that touches no granule which their own syncs would not. The sync
/// of a mirror copies bytes, so it must never take a gap.
Span join_for_sync(const Span& span) {
  const Memory& memory = *span.memory;
  const bool may_join = memory.is_on_device() && !memory.has_flag(TBUF_MEMORY_MIRRORED);
  return join_runs(span, may_join ? memory.record().sync_granularity : 1);
}

/// Calls a slot for regions, and returns false if the span has none or the backend does not take
/// it.
template <auto slot, class... Args>
bool try_whole(const Span& span, const tbuf_span& abi, Args... args) {
  return span.region && span.memory->is_on_device() &&
         span.memory->device()->try_call<slot>(span.name, &abi, args...);
}

/// Calls `visit(run, its offset at the other strides)`.
template <class Visit>
void for_each_run_beside(const Span& span, const HostStrides& other, Visit visit) {
  if (!span.region) return visit(span, 0);
  plugin::for_each_index(*span.region, span.region->rank, other.data(),
                         [&](std::uint64_t offset, std::uint64_t other_offset) {
                           visit(span.part(offset, span.region->run_size), other_offset);
                         });
}

void count_transfer(const Span& span, tbuf_direction direction) {
  if (!span.memory->is_on_device()) return;
  auto& counters = span.memory->device()->counters;
  counters.transfers.add(1);
  (direction == TBUF_TO_DEVICE ? counters.bytes_to_device : counters.bytes_to_host)
      .add(span.byte_count());
}

void finish_part(const Span& part) {
  const DeviceState& device = *part.memory->device();
  if (device.backend().finish_read == nullptr || !part.memory->is_on_device()) return;
  const tbuf_span bytes = part.abi();
  device.release<&tbuf_backend::finish_read>(&bytes);
}

/// Has `call` open, or close, the host's access to each run. If it fails, no run is left open.
template <class Call>
void for_each_paired_run(const Span& span, bool opens, Call call) {
  std::uint64_t reached = 0;
  try {
    span.for_each_run([&](const Span& run) {
      reached = run.offset;
      call(run);
    });
  } catch (...) {
    if (!span.reads() && !span.writes()) throw;
    span.for_each_run([&](const Span& run) {
      if (opens ? run.offset < reached : run.offset > reached) finish_part(run);
    });
    throw;
  }
}

/// Fetches the granules that a run covers only in part, so that flushing them is harmless.
void fetch_edges(const Span& run) {
  const std::uint64_t granule = run.memory->record().sync_granularity;
  if (granule <= 1 || run.memory->is_allocation_of(run.size)) return;
  const auto begin = reinterpret_cast<std::uintptr_t>(run.host());
  Span edges = run;
  edges.flags = TBUF_SPAN_SPARSE;
  const bool cuts_first = begin % granule != 0;
  const bool one_granule = begin / granule == (begin + run.size - 1) / granule;
  if (cuts_first) backend::sync(edges.part(0, 1), TBUF_TO_HOST, {});
  if ((begin + run.size) % granule != 0 && !(cuts_first && one_granule)) {
    backend::sync(edges.part(run.size - 1, 1), TBUF_TO_HOST, {});
  }
}

}  // namespace

HostStrides packed_strides(const Span& span) {
  HostStrides strides{};
  if (!span.region) return strides;
  std::uint64_t stride = span.region->run_size;
  for (std::uint32_t axis = span.region->rank; axis-- > 0; stride *= span.region->counts[axis]) {
    strides[axis] = stride;
  }
  return strides;
}

HostStrides own_strides(const Span& span) {
  return span.region ? std::to_array(span.region->strides) : HostStrides{};
}

void copy_runs(const Span& shape, std::byte* to, const HostStrides& to_strides,
               const std::byte* from, const HostStrides& from_strides) {
  if (!shape.region) return convert::copy_bytes(to, from, shape.size);
  tbuf_region source = *shape.region;
  std::ranges::copy(from_strides, source.strides);
  plugin::for_each_index(source, source.rank, to_strides.data(),
                         [&](std::uint64_t from_offset, std::uint64_t to_offset) {
                           std::memcpy(to + to_offset, from + from_offset, source.run_size);
                         });
}

namespace backend {

void sync(const Span& span, tbuf_direction direction, const ExecutionContext& context) {
  Memory& memory = *span.memory;
  DeviceState& device = *memory.device();
  const trace::Slice slice("sync", direction == TBUF_TO_DEVICE ? "sync to device" : "sync to host",
                           span.name, device, span.byte_count());
  // A job's or a stream's own syncs stand in for the device.
  const tbuf_span whole = context.device_side ? span.for_device() : span.abi();
  if (try_whole<&tbuf_backend::sync_region>(span, whole, direction, context.stream_for(device))) {
    return count_transfer(span, direction);
  }
  for_each_paired_run(join_for_sync(span), direction == TBUF_TO_HOST, [&](const Span& run) {
    memory.sync(run, direction, context);
    count_transfer(run, direction);
  });
  if (!context.device_side && !span.is_sparse() && !span.region) {
    memory.redundant_syncs().note_sync(span.offset, span.size, direction);
  }
}

void prepare_write(const Span& span) {
  DeviceState& device = *span.memory->device();
  if (try_whole<&tbuf_backend::prepare_write_region>(span, span.abi())) return;
  const Span joined = join_for_sync(span);
  // The sync will take the gaps too, so the host must have what the device holds there.
  if (joined.byte_count() != span.byte_count()) return sync(joined, TBUF_TO_HOST, {});
  for_each_paired_run(joined, true, [&](const Span& run) {
    const tbuf_span bytes = run.abi();
    if (!device.try_call<&tbuf_backend::prepare_write>(run.name, &bytes)) fetch_edges(run);
  });
}

void read(const Span& from, std::byte* to, const HostStrides& strides,
          const ExecutionContext& context) {
  DeviceState& device = *from.memory->device();
  const trace::Slice slice("copy", "read", from.name, device, from.byte_count());
  if (try_whole<&tbuf_backend::read_region>(from, from.for_device(), to, strides.data(),
                                            context.stream_for(device))) {
    return count_transfer(from, TBUF_TO_HOST);
  }
  const Span joined =
      from.region ? join_runs(from, std::max(cheap_gap, from.region->run_size)) : from;
  if (!from.region || (joined.region && joined.region->rank == from.region->rank)) {
    return for_each_run_beside(from, strides, [&](const Span& run, std::uint64_t offset) {
      from.memory->read(run, to + offset, context);
      count_transfer(run, TBUF_TO_HOST);
    });
  }
  // The joined runs come into a temporary, from which the host picks the wanted ones.
  const auto temporary = std::make_unique_for_overwrite<std::byte[]>(joined.byte_count());
  HostStrides picked = own_strides(from);
  const HostStrides packed = packed_strides(joined);
  std::copy_n(packed.begin(), joined.region ? joined.region->rank : 0, picked.begin());
  const ExecutionContext blocking = context.drained();
  for_each_run_beside(joined, packed, [&](const Span& run, std::uint64_t offset) {
    from.memory->read(run, temporary.get() + offset, blocking);
    count_transfer(run, TBUF_TO_HOST);
  });
  copy_runs(from, to, strides, temporary.get(), picked);
  device.count_staged(joined.byte_count());
}

void write(const Span& to, const std::byte* from, const HostStrides& strides,
           const ExecutionContext& context) {
  DeviceState& device = *to.memory->device();
  const trace::Slice slice("copy", "write", to.name, device, to.byte_count());
  if (try_whole<&tbuf_backend::write_region>(to, to.for_device(), from, strides.data(),
                                             context.stream_for(device))) {
    return count_transfer(to, TBUF_TO_DEVICE);
  }
  // Another stream may be writing the gaps, so they are not read and written back.
  for_each_run_beside(to, strides, [&](const Span& run, std::uint64_t offset) {
    to.memory->write(run, from + offset, context);
    count_transfer(run, TBUF_TO_DEVICE);
  });
}

bool copy(const Span& from, const Span& to, const ExecutionContext& context) {
  DeviceState& source = *from.memory->device();
  DeviceState& target = *to.memory->device();
  const tbuf_backend& table = target.backend();
  if (!from.memory->is_on_device() || !to.memory->is_on_device() || &source.backend() != &table ||
      (to.region ? table.copy_region == nullptr : table.copy == nullptr)) {
    return false;
  }
  DeviceState& device = context.queues_on(source) && !context.queues_on(target) ? source : target;
  const tbuf_span read = from.with(TBUF_SPAN_READ).for_device();
  const tbuf_span written = to.with(TBUF_SPAN_WRITE).for_device();
  void* const stream = context.stream_for(device);
  const bool is_done =
      to.region ? device.try_call<&tbuf_backend::copy_region>(to.name, &written, &read, stream)
                : device.try_call<&tbuf_backend::copy>(to.name, &written, &read, stream);
  if (is_done) device.counters.transfers.add(1);
  return is_done;
}

std::byte* map(const Span& span) {
  std::byte* first = nullptr;
  span.for_each_simulated_part([&](const Span& part) {
    const tbuf_span bytes = part.for_device();
    void* pointer = nullptr;
    span.memory->device()->call<&tbuf_backend::map>(part.name, &bytes, &pointer);
    if (first == nullptr) first = static_cast<std::byte*>(pointer);
  });
  return first;
}

void finish_read(const Span& span) {
  const tbuf_backend& table = span.memory->device()->backend();
  if (table.finish_read == nullptr) return;
  table.sync_region != nullptr ? finish_part(span) : join_for_sync(span).for_each_run(finish_part);
}

}  // namespace backend
}  // namespace tbuf::detail
