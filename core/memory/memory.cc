#include "core/memory/memory.h"

#include <mutex>

#include "core/base/text.h"
#include "core/diagnostics/trace.h"
#include "core/plugin/backend_registry.h"

namespace tbuf::detail {
namespace {

// Deferred errors are rare, so one lock serves all memory.
std::mutex deferred_mutex;

/// `a` begins at `a_base` and `b` at `b_base`, in one address space.
Span common_part(const Span& a, std::uint64_t a_base, const Span& b, std::uint64_t b_base) {
  const std::uint64_t a_begin = a_base + a.offset;
  const std::uint64_t b_begin = b_base + b.offset;
  const std::uint64_t begin = std::max(a_begin, b_begin);
  const std::uint64_t end = std::min(a_begin + a.size, b_begin + b.size);
  return begin < end ? a.part(begin - a_begin, end - begin) : a.part(0, 0);
}

bool has_linear_address(const Memory& memory) {
  return memory.is_on_device() && !memory.has_flag(TBUF_MEMORY_RESOLVED);
}

}  // namespace

Span intersection(const Span& a, const Span& b) {
  if (a.memory == b.memory) return common_part(a, 0, b, 0);
  const tbuf_memory& first = a.memory->record();
  const tbuf_memory& second = b.memory->record();
  if (has_linear_address(*a.memory) && has_linear_address(*b.memory) &&
      a.memory->device()->shares_addresses_with(*b.memory->device())) {
    return common_part(a, first.address, b, second.address);
  }
  if (first.host == nullptr || second.host == nullptr) return a.part(0, 0);
  return common_part(a, reinterpret_cast<std::uintptr_t>(first.host), b,
                     reinterpret_cast<std::uintptr_t>(second.host));
}

Memory::Memory(DeviceRef device, std::uint64_t size)
    : device_(std::move(device)), own_record_{sizeof own_record_, device_->handle(), size} {}

Memory::~Memory() {
  if (block_) device_->pool().recycle(std::move(block_), stream_ ? stream_->handle() : nullptr);
  if (imported_) device_->backend().release(device_->handle(), record_, nullptr);
  if (release_) release_();
}

MemoryRef Memory::allocate(const DeviceRef& device, const char* name, std::uint64_t size,
                           MemoryKind kind, const std::shared_ptr<NativeStream>& stream) {
  if (kind < MemoryKind::host || kind > MemoryKind::device) {
    fail(ErrorCode::invalid_argument, "tensor ", quote(name), ": unknown memory kind ",
         static_cast<int>(kind));
  }
  auto memory = std::make_shared<Memory>(own_reference(device), size);
  // An empty tensor takes a byte, so that its kind and address are those of any other.
  memory->block_ = device->pool().acquire(
      {sizeof(tbuf_allocation), name, std::max<std::uint64_t>(size, 1),
       static_cast<tbuf_memory_kind>(kind), stream ? stream->handle() : nullptr});
  memory->record_ = &memory->block_->record;
  memory->stream_ = stream;
  memory->borrowed_ = false;
  memory->classify();
  return memory;
}

MemoryRef Memory::wrap_host(const void* data, std::uint64_t size, bool read_only) {
  auto memory = std::make_shared<Memory>(host_device(), size);
  memory->describe(MemoryKind::host, const_cast<void*>(data), 0);
  memory->read_only_ = read_only;
  return memory;
}

MemoryRef Memory::import(const DeviceRef& device, const tbuf_handle& handle, std::uint64_t size) {
  auto memory = std::make_shared<Memory>(device, size);
  tbuf_memory& record = memory->own_record_;
  const bool is_address = handle.type == TBUF_HANDLE_DEVICE_ADDRESS;
  const bool is_pointer = handle.type == TBUF_HANDLE_HOST_POINTER;
  const bool can_import = device->backend().import_memory != nullptr;
  if (size == 0 || (is_address && !can_import) ||
      ((is_address || is_pointer) && device->uses_host_pointers())) {
    record.kind = is_address ? TBUF_MEMORY_DEVICE : TBUF_MEMORY_HOST;
    record.address = is_address ? handle.value : 0;
    record.host = is_pointer ? reinterpret_cast<void*>(handle.value) : nullptr;
  } else if (can_import) {
    device->call<&tbuf_backend::import_memory>(handle.name, &handle, &record);
    memory->imported_ = true;
  } else {
    fail(ErrorCode::unsupported, "tensor ", quote(handle.name), ": ", device->uri(),
         " cannot import memory");
  }
  // The backend holds its own reference to an object, but not to what a bare address names.
  memory->borrowed_ = is_address || is_pointer || handle.type == TBUF_HANDLE_NATIVE;
  memory->classify();
  return memory;
}

void Memory::own(Release release) noexcept {
  if (!release) return;
  release_ = std::move(release);
  borrowed_ = false;
}

void Memory::describe(MemoryKind kind, void* host, std::uint64_t address) {
  own_record_.kind = static_cast<tbuf_memory_kind>(kind);
  own_record_.host = host;
  own_record_.address = address;
  plain_ = kind == MemoryKind::host;
  reachable_ = false;
}

void Memory::classify() {
  const bool is_pointer = kind() == MemoryKind::device && device_->uses_host_pointers();
  if (is_pointer) record_->host = reinterpret_cast<void*>(record_->address);
  plain_ = is_pointer || kind() == MemoryKind::host;
  read_only_ = has_flag(TBUF_MEMORY_READ_ONLY);
}

std::pair<std::uint64_t, std::uint64_t> Memory::resolve(std::uint64_t offset,
                                                        const char* name) const {
  std::pair<std::uint64_t, std::uint64_t> result{record_->address + offset, UINT64_MAX};
  if (has_flag(TBUF_MEMORY_RESOLVED) && device_->backend().resolve != nullptr) {
    device_->call<&tbuf_backend::resolve>(name, record_, offset, &result.first, &result.second);
  }
  return result;
}

void Memory::sync(const Span& span, tbuf_direction direction, const ExecutionContext& context) {
  const trace::Slice slice("sync", direction == TBUF_TO_DEVICE ? "sync to device" : "sync to host",
                           span.name, *device_, span.size);
  // A job's or a stream's own syncs stand in for the device.
  const tbuf_span range = context.device_side ? span.for_device() : span.abi();
  device_->call<&tbuf_backend::sync>(span.name, &range, direction, context.stream_for(*device_));
  if (!context.device_side && !span.is_sparse())
    redundant_syncs_.note_sync(span.offset, span.size, direction);
  auto& counters = device_->counters;
  counters.transfers.add(1);
  (direction == TBUF_TO_DEVICE ? counters.bytes_to_device : counters.bytes_to_host).add(span.size);
}

void Memory::prepare_write(const Span& span) {
  const tbuf_span range = span.abi();
  if (!device_->try_call<&tbuf_backend::prepare_write>(span.name, &range)) {
    fetch_edges(span, device_->info().sync_granularity);
  }
}

void Memory::fetch_edges(const Span& span, std::uint64_t granule) {
  if (granule <= 1 || (span.size == record_->size && block_)) return;
  const auto begin = reinterpret_cast<std::uintptr_t>(span.host());
  const Span edges = span.with(TBUF_SPAN_SPARSE);
  const bool cuts_first = begin % granule != 0;
  const bool one_granule = begin / granule == (begin + span.size - 1) / granule;
  if (cuts_first) sync(edges.part(0, 1), TBUF_TO_HOST, {});
  if ((begin + span.size) % granule != 0 && !(cuts_first && one_granule)) {
    sync(edges.part(span.size - 1, 1), TBUF_TO_HOST, {});
  }
}

void Memory::read(const Span& from, void* to, const ExecutionContext& context) {
  const trace::Slice slice("copy", "read", from.name, *device_, from.size);
  const tbuf_span range = from.for_device();
  device_->call<&tbuf_backend::read>(from.name, &range, to, context.stream_for(*device_));
  device_->counters.transfers.add(1);
  device_->counters.bytes_to_host.add(from.size);
}

void Memory::write(const Span& to, const void* from, const ExecutionContext& context) {
  const trace::Slice slice("copy", "write", to.name, *device_, to.size);
  const tbuf_span range = to.for_device();
  device_->call<&tbuf_backend::write>(to.name, &range, from, context.stream_for(*device_));
  device_->counters.transfers.add(1);
  device_->counters.bytes_to_device.add(to.size);
}

void Memory::defer(std::exception_ptr error) noexcept {
  const std::scoped_lock lock(deferred_mutex);
  if (!deferred_) deferred_ = std::move(error);
  has_deferred_ = true;
}

void Memory::throw_deferred() {
  const std::scoped_lock lock(deferred_mutex);
  has_deferred_ = false;
  if (deferred_) std::rethrow_exception(std::exchange(deferred_, nullptr));
}

}  // namespace tbuf::detail
