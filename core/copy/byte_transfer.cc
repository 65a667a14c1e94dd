#include "core/copy/byte_transfer.h"

#include <cstring>

#include "core/convert/execute.h"
#include "core/plugin/backend_registry.h"

namespace tbuf::detail {
namespace {

// Large enough to hide each call's cost, and small enough to stay in the cache.
constexpr std::uint64_t chunk_size = 4 << 20;

bool can_map(const Memory& memory) {
  return memory.is_on_device() && memory.device()->backend().map != nullptr;
}

/// Whether this context reaches the memory through its host pointer.
bool uses_host_side(const Memory& memory, const ExecutionContext& context) {
  if (memory.is_plain()) return true;
  return memory.is_shared_and_cached() && !(context.device_side && memory.is_on_device());
}

bool is_mapped(const Memory& memory, const ExecutionContext& context) {
  return can_map(memory) && !uses_host_side(memory, context);
}

/// Has `body` fill the span through its host pointer, between the syncs that this needs.
template <class Body>
void overwrite(const Span& bytes, Body body) {
  const Span span = bytes.with(TBUF_SPAN_WRITE);
  body(begin_host_access(span, {}));
  end_host_access(span, {});
}

/// Has `body` read the span through its host pointer, once that is current.
template <class Body>
void inspect(const Span& bytes, Body body) {
  const Span span = bytes.with(TBUF_SPAN_READ);
  body(begin_host_access(span, {}));
  end_host_access(span, {});
}

template <class Visit>
void for_each_chunk(std::uint64_t size, Visit visit) {
  for (std::uint64_t done = 0; done < size; done += chunk_size) {
    visit(done, std::min(chunk_size, size - done));
  }
}

bool copy_on_device(const Span& from, const Span& to, const ExecutionContext& context) {
  DeviceState& source = *from.memory->device();
  DeviceState& target = *to.memory->device();
  if (!from.memory->is_on_device() || !to.memory->is_on_device() ||
      &source.backend() != &target.backend() || target.backend().copy == nullptr) {
    return false;
  }
  DeviceState& device = context.queues_on(source) && !context.queues_on(target) ? source : target;
  const tbuf_span read = from.with(TBUF_SPAN_READ).for_device();
  const tbuf_span written = to.with(TBUF_SPAN_WRITE).for_device();
  if (!device.try_call<&tbuf_backend::copy>(to.name, &written, &read, context.stream_for(device))) {
    return false;
  }
  device.counters.transfers.add(1);
  refresh_host_copy(to, context);
  return true;
}

}  // namespace

bool allows_host_access(const Memory& memory) {
  return memory.is_plain() || memory.is_shared_and_cached() || can_map(memory);
}

std::byte* begin_host_access(const Span& span, const ExecutionContext& context) {
  Memory& memory = *span.memory;
  if (memory.is_plain()) return span.host();
  if (is_mapped(memory, context)) {
    const tbuf_span range = span.for_device();
    void* pointer = nullptr;
    memory.device()->call<&tbuf_backend::map>(span.name, &range, &pointer);
    return static_cast<std::byte*>(pointer);
  }
  span.reads() ? memory.sync(span, TBUF_TO_HOST, {context.device_side})
               : memory.prepare_write(span);
  return span.host();
}

void end_host_access(const Span& span, const ExecutionContext& context) {
  Memory& memory = *span.memory;
  if (memory.is_plain()) return;
  if (span.writes()) {
    return is_mapped(memory, context) ? refresh_host_copy(span, context)
                                      : memory.sync(span, TBUF_TO_DEVICE, {context.device_side});
  }
  const auto finish_read = memory.device()->backend().finish_read;
  if (finish_read == nullptr || !memory.is_on_device() || is_mapped(memory, context)) return;
  const tbuf_span range = span.abi();
  finish_read(memory.device()->handle(), &range);
}

void refresh_host_copy(const Span& written, const ExecutionContext& context) {
  if (!context.device_side && written.memory->is_shared_and_cached()) {
    written.memory->sync(written, TBUF_TO_HOST, context);
  }
}

void load(const Span& from, void* to, const ExecutionContext& context) {
  if (!uses_host_side(*from.memory, context)) return from.memory->read(from, to, context);
  context.drain();
  inspect(from, [&](const std::byte* bytes) { convert::copy_bytes(to, bytes, from.size); });
}

void store(const Span& to, const void* from, const ExecutionContext& context) {
  if (!uses_host_side(*to.memory, context)) return to.memory->write(to, from, context);
  context.drain();
  overwrite(to, [&](std::byte* bytes) { convert::copy_bytes(bytes, from, to.size); });
}

void fill(const Span& to, std::uint8_t value, const ExecutionContext& context) {
  Memory& memory = *to.memory;
  if (uses_host_side(memory, context)) {
    context.drain();
    return overwrite(to, [&](std::byte* bytes) { std::memset(bytes, value, to.size); });
  }
  DeviceState& device = *memory.device();
  const tbuf_span range = to.with(TBUF_SPAN_WRITE).for_device();
  if (memory.is_on_device() &&
      device.try_call<&tbuf_backend::fill>(to.name, &range, value, context.stream_for(device))) {
    return;
  }
  const ExecutionContext blocking = context.drained();
  const std::vector<std::uint8_t> pattern(std::min(chunk_size, to.size), value);
  for_each_chunk(to.size, [&](std::uint64_t done, std::uint64_t size) {
    memory.write(to.part(done, size), pattern.data(), blocking);
  });
}

void move_bytes(const Span& from, const Span& to, const ExecutionContext& context) {
  if (from.memory->is_plain()) return store(to, from.host(), context);
  if (to.memory->is_plain()) return load(from, to.host(), context);
  if (copy_on_device(from, to, context)) return;

  const ExecutionContext blocking = context.drained();
  if (uses_host_side(*from.memory, context)) {
    return inspect(from, [&](const std::byte* bytes) { store(to, bytes, blocking); });
  }
  if (uses_host_side(*to.memory, context)) {
    return overwrite(to, [&](std::byte* bytes) { load(from, bytes, blocking); });
  }
  const auto bounce = std::make_unique_for_overwrite<std::byte[]>(std::min(chunk_size, from.size));
  for_each_chunk(from.size, [&](std::uint64_t done, std::uint64_t size) {
    load(from.part(done, size), bounce.get(), blocking);
    store(to.part(done, size), bounce.get(), blocking);
  });
  to.memory->device()->count_staged(to.size);
}

MemoryRef host_temporary(DeviceState& device, const char* name, std::uint64_t size) {
  MemoryRef memory = Memory::allocate(host_device(), name, size, MemoryKind::host);
  device.count_staged(size);
  return memory;
}

}  // namespace tbuf::detail
