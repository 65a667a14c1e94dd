#include "core/copy/byte_transfer.h"

#include <algorithm>
#include <cstring>
#include <utility>
#include <vector>

namespace tbuf::detail {
namespace {

// This is large enough to hide each call's cost, and small enough to stay in the cache.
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

/// Has `body` read or fill the span through its host pointer, between the syncs that this needs.
template <class Body>
void on_host_side(const Span& bytes, std::uint32_t intent, Body body) {
  if (bytes.memory->is_plain()) return body(bytes.host());
  Span span = bytes;
  span.flags = intent | (bytes.flags & TBUF_SPAN_SPARSE);
  HostAccess access(std::move(span), {});
  body(access.data());
  access.commit();
}

/// Calls `visit(offset, size)` for the parts in which a run goes through a small temporary.
template <class Visit>
void for_each_chunk(std::uint64_t size, Visit visit) {
  for (std::uint64_t done = 0; done < size; done += chunk_size) {
    visit(done, std::min(chunk_size, size - done));
  }
}

/// Copies between two devices that cannot reach each other.
void move_through_host(const Span& from, const Span& to, const ExecutionContext& blocking) {
  const std::uint64_t size = from.byte_count();
  const auto bounce =
      std::make_unique_for_overwrite<std::byte[]>(from.region ? size : std::min(chunk_size, size));
  const auto pass_on = [&](const Span& source, const Span& target) {
    load(source, bounce.get(), packed_strides(source), blocking);
    store(target, bounce.get(), packed_strides(target), blocking);
  };
  if (from.region) {
    pass_on(from, to);
  } else {
    for_each_chunk(size, [&](std::uint64_t done, std::uint64_t count) {
      pass_on(from.part(done, count), to.part(done, count));
    });
  }
  to.memory->device()->count_staged(size);
}

}  // namespace

bool allows_host_access(const Memory& memory) {
  return memory.is_plain() || memory.is_shared_and_cached() || can_map(memory);
}

HostAccess::HostAccess(Span span, const ExecutionContext& context)
    : span_(std::move(span)), device_side_(context.device_side) {
  if (is_mapped(*span_.memory, context)) {
    data_ = backend::map(span_);
    return;
  }
  data_ = span_.host();
  if (span_.memory->is_plain()) return;
  span_.reads() ? backend::sync(span_, TBUF_TO_HOST, {device_side_})
                : backend::prepare_write(span_);
  is_open_ = true;
}

HostAccess::HostAccess(HostAccess&& other) noexcept
    : span_(std::move(other.span_)),
      data_(other.data_),
      device_side_(other.device_side_),
      is_open_(std::exchange(other.is_open_, false)) {}

HostAccess::~HostAccess() {
  if (is_open_) backend::finish_read(span_);
}

void HostAccess::commit() {
  if (!std::exchange(is_open_, false)) return;
  span_.writes() ? backend::sync(span_, TBUF_TO_DEVICE, {device_side_})
                 : backend::finish_read(span_);
}

void refresh_host_copy(const Span& written, const ExecutionContext& context) {
  if (context.device_side || !written.memory->is_shared_and_cached()) return;
  Span alone = written;
  alone.flags &= TBUF_SPAN_SPARSE;  // With an intent, the sync would open an access.
  backend::sync(alone, TBUF_TO_HOST, context);
}

void load(const Span& from, std::byte* to, const HostStrides& strides,
          const ExecutionContext& context) {
  if (!uses_host_side(*from.memory, context)) return backend::read(from, to, strides, context);
  context.drain();
  on_host_side(from, TBUF_SPAN_READ, [&](const std::byte* bytes) {
    copy_runs(from, to, strides, bytes, own_strides(from));
  });
}

void store(const Span& to, const std::byte* from, const HostStrides& strides,
           const ExecutionContext& context) {
  if (!uses_host_side(*to.memory, context)) return backend::write(to, from, strides, context);
  context.drain();
  on_host_side(to, TBUF_SPAN_WRITE,
               [&](std::byte* bytes) { copy_runs(to, bytes, own_strides(to), from, strides); });
}

void fill(const Span& to, std::uint8_t value, const ExecutionContext& context) {
  Memory& memory = *to.memory;
  if (uses_host_side(memory, context)) {
    context.drain();
    return on_host_side(to, TBUF_SPAN_WRITE,
                        [&](std::byte* bytes) { std::memset(bytes, value, to.size); });
  }
  DeviceState& device = *memory.device();
  const tbuf_span range = to.with(TBUF_SPAN_WRITE).for_device();
  if (memory.is_on_device() &&
      device.try_call<&tbuf_backend::fill>(to.name, &range, value, context.stream_for(device))) {
    return;
  }
  const ExecutionContext blocking = context.drained();
  const std::vector<std::byte> pattern(std::min(chunk_size, to.size), std::byte{value});
  for_each_chunk(to.size, [&](std::uint64_t done, std::uint64_t size) {
    backend::write(to.part(done, size), pattern.data(), {}, blocking);
  });
}

void move_bytes(const Span& from, const Span& to, const ExecutionContext& context) {
  if (from.memory->is_plain()) return store(to, from.host(), own_strides(from), context);
  if (to.memory->is_plain()) return load(from, to.host(), own_strides(to), context);
  if (backend::copy(from, to, context)) return refresh_host_copy(to, context);

  const ExecutionContext blocking = context.drained();
  if (uses_host_side(*from.memory, context)) {
    return on_host_side(from, TBUF_SPAN_READ, [&](const std::byte* bytes) {
      store(to, bytes, own_strides(from), blocking);
    });
  }
  if (uses_host_side(*to.memory, context)) {
    return on_host_side(to, TBUF_SPAN_WRITE,
                        [&](std::byte* bytes) { load(from, bytes, own_strides(to), blocking); });
  }
  move_through_host(from, to, blocking);
}

MemoryRef host_temporary(DeviceState& device, const char* name, std::uint64_t size) {
  MemoryRef memory = Memory::allocate(host_device(), name, size, MemoryKind::host);
  device.count_staged(size);
  return memory;
}

}  // namespace tbuf::detail
