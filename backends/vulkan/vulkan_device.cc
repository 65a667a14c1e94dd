#include "backends/vulkan/vulkan_device.h"

#include <bit>

#include "backends/vulkan/conversion.h"
#include "backends/vulkan/foreign.h"
#include "backends/vulkan/frames.h"

namespace tbuf::vulkan {
namespace {

struct Event {
  Context& context;
  Ticket ticket;
};

/// CUDA and XRT have rank 0. A software driver is slower than the library's own code for the CPU.
std::int32_t auto_rank(VkPhysicalDeviceType type) {
  if (type == VK_PHYSICAL_DEVICE_TYPE_CPU) return -1;
  return type == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU ? 1 : 2;
}

const std::uint64_t* strides_of(const tbuf_span& span) {
  return span.region != nullptr ? span.region->strides : nullptr;
}

/// Fills in all of the record that follows from its kind and its block.
void describe(Block block, VkDeviceSize offset, tbuf_memory& memory) {
  const Buffer* const buffer = block.buffer.get();
  memory.native = reinterpret_cast<std::uintptr_t>(static_cast<const tbuf_vulkan_buffer*>(buffer));
  memory.native_offset = offset;
  if (memory.kind != TBUF_MEMORY_HOST && buffer->address != 0) {
    memory.address = buffer->address + offset;
  }
  if (block.ordinary) {
    memory.host = block.ordinary.get();
  } else if (memory.kind != TBUF_MEMORY_DEVICE) {
    const Buffer& mapped = block.mirror ? *block.mirror : *buffer;
    memory.host = mapped.host + offset;
    if (block.mirror) memory.flags |= TBUF_MEMORY_MIRRORED;
    if (!mapped.has(host_cached)) memory.flags |= TBUF_MEMORY_UNCACHED;
    if (mapped.has(host_coherent)) memory.sync_granularity = 1;
  }
  memory.state = new Block(std::move(block));
}

}  // namespace

void VulkanDevice::list_devices(const plugin::DeviceList& list) {
  const Instance instance;
  std::uint32_t ordinal = 0;
  for (VkPhysicalDevice handle : instance.gpus()) {
    const Gpu gpu(instance.api(), handle);
    list.add(std::to_string(ordinal++), gpu.description, gpu.obstacle, auto_rank(gpu.type));
  }
}

VulkanDevice::VulkanDevice(const plugin::Uri& uri, tbuf_device_info& info)
    : exports_(uri.flag("export")) {
  if (const std::optional<std::uint64_t> adopted = uri.adopted()) {
    context_ = Context::adopt(reinterpret_cast<const tbuf_vulkan_device*>(*adopted));
    selector_ = plugin::concat(plugin::Hex{reinterpret_cast<std::uintptr_t>(context_->api.device)});
  } else {
    info.ordinal = uri.ordinal();
    context_ = Context::open(info.ordinal);
    selector_ = std::to_string(info.ordinal);
  }
  const Api& api = context_->api;
  const Heap& heap = context_->heap;
  description_ = Gpu(api, api.physical_device).description;
  info.selector = selector_.c_str();
  info.description = description_.c_str();
  info.address_space = TBUF_SPACE_VULKAN;
  info.domain = context_.get();
  info.native = reinterpret_cast<std::uintptr_t>(static_cast<const tbuf_vulkan_device*>(&api));
  const bool needs_syncs = !api.is_discrete() && !exports_ &&
                           !heap.has_type(host_coherent | heap.cached_if_possible(host_visible));
  info.sync_granularity = needs_syncs ? api.properties.limits.nonCoherentAtomSize : 1;
  // The pool rounds sizes up, and the importer of an opaque descriptor must know the size.
  info.pool_size = exports_ ? 0 : heap.capacity(device_local) / 32;
}

// ---- Memory ----

Block VulkanDevice::make_block(const tbuf_allocation& request) const {
  const Api& api = context().api;
  Heap& heap = context().heap;
  const VkDeviceSize size = request.size;
  Block block;
  if (request.kind == TBUF_MEMORY_HOST) {
    if (heap.has_type(host_coherent | host_cached)) {
      return {heap.allocate(size, host_coherent | host_cached)};
    }
    block.ordinary.reset(std::aligned_alloc(256, divide_up(size, 256) * 256));
    if (!block.ordinary) throw std::bad_alloc();
    return block;
  }
  const bool is_shared = request.kind == TBUF_MEMORY_SHARED;
  if (exports_) {
    block.buffer = allocate_exportable(api, heap, size);
  } else if (api.is_discrete()) {
    block.buffer = heap.allocate(size, device_local);
  } else if (is_shared) {
    const VkMemoryPropertyFlags cached = heap.cached_if_possible(host_visible);
    const VkMemoryPropertyFlags coherent =
        heap.has_type(host_coherent | cached) ? host_coherent : 0;
    block.buffer = heap.allocate(size, cached | coherent, device_local);
  } else {
    block.buffer = heap.allocate(size, device_local, host_coherent);
  }
  if (is_shared && api.is_discrete()) {
    block.mirror = heap.allocate(size, heap.cached_if_possible(host_coherent));
  }
  return block;
}

void VulkanDevice::allocate(const tbuf_allocation& request, tbuf_memory& memory) {
  memory.kind = request.kind;
  try {
    describe(make_block(request), 0, memory);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::out_of_memory) throw;
    context().queue.drain();  // Memory that was released in a stream's order may be waiting.
    describe(make_block(request), 0, memory);
  }
}

void VulkanDevice::release(const tbuf_memory& memory, void* stream) {
  std::shared_ptr<Block> block(static_cast<Block*>(memory.state));
  if (!context_->has_driver()) return abandon(std::move(block));
  if (stream != nullptr) context_->queue.keep(std::move(block));
}

void VulkanDevice::import_memory(const tbuf_handle& handle, tbuf_memory& memory) {
  auto [buffer, offset, is_read_only] =
      import_handle(context().api, context().heap, handle, memory.size);
  memory.kind = handle.type == TBUF_HANDLE_HOST_POINTER ? TBUF_MEMORY_SHARED : TBUF_MEMORY_DEVICE;
  if (is_read_only) memory.flags |= TBUF_MEMORY_READ_ONLY;
  if (buffer->address == 0) {
    memory.flags |= TBUF_MEMORY_NO_ADDRESS;
    memory.identity = {reinterpret_cast<std::uintptr_t>(context_.get()),
                       std::bit_cast<std::uint64_t>(buffer->buffer), offset};
  }
  describe({std::move(buffer)}, offset, memory);
}

void VulkanDevice::export_memory(const tbuf_memory& memory, tbuf_handle& handle) {
  const BufferRef& buffer = Block::of(memory).buffer;
  handle.offset = memory.native_offset;
  if (buffer && handle.type == TBUF_HANDLE_NATIVE) {
    handle.value = memory.native;
  } else if (buffer &&
             (handle.type == TBUF_HANDLE_OPAQUE_FD || handle.type == TBUF_HANDLE_DMA_BUF)) {
    handle.value = export_descriptor(context().api, *buffer, handle.type);
  } else {
    plugin::fail(ErrorCode::unsupported,
                 buffer ? "Vulkan exports a VkBuffer, an opaque descriptor or a dma-buf"
                        : "on this GPU, host memory has no VkBuffer; use shared memory");
  }
}

// ---- Work ----

/// Lets `work` add to the queue, and waits for that if there is no stream.
template <class Work>
void VulkanDevice::run(void* stream, Work work) const {
  Context& shared = context();
  if (stream != nullptr) return work(shared);
  try {
    work(shared);
  } catch (...) {
    shared.queue.drain();  // A part of it may be queued, and the caller may free its memory.
    throw;
  }
  shared.queue.drain();
}

bool VulkanDevice::owns(const tbuf_span& span) const {
  return static_cast<const VulkanDevice*>(span.memory->device)->context_ == context_;
}

void VulkanDevice::sync(const tbuf_span& span, tbuf_direction direction, void* stream) {
  const Slice slice = slice_of(span);
  if (const Buffer* const mirror = Block::of(*span.memory).mirror.get()) {
    return run(stream, [&](Context& shared) {
      shared.transfers.copy(slice, {mirror, span.offset, span.size}, {span, strides_of(span)},
                            direction == TBUF_TO_DEVICE);
    });
  }
  if (slice.buffer->has(host_coherent)) return;
  if (stream != nullptr) context().queue.drain();  // The host cannot queue this.
  direction == TBUF_TO_DEVICE ? context().heap.flush(slice) : context().heap.invalidate(slice);
}

/// The core joins the runs of non-coherent memory that share an atom.
bool VulkanDevice::sync_region(const tbuf_span& span, tbuf_direction direction, void* stream) {
  const Block& block = Block::of(*span.memory);
  if (!block.mirror && !block.buffer->has(host_coherent)) return false;
  sync(span, direction, stream);
  return true;
}

void VulkanDevice::read(const tbuf_span& from, void* to, void* stream) {
  read_region(from, to, nullptr, stream);
}

void VulkanDevice::read_region(const tbuf_span& from, void* to, const std::uint64_t* host_strides,
                               void* stream) {
  const Runs runs(from, host_strides);
  auto* const host = static_cast<std::byte*>(to);
  context_->require_driver();
  if (stream == nullptr && Transfers::read_mapped(slice_of(from), host, runs)) return;
  run(stream, [&](Context& shared) { shared.transfers.download(slice_of(from), host, runs); });
}

void VulkanDevice::write(const tbuf_span& to, const void* from, void* stream) {
  write_region(to, from, nullptr, stream);
}

void VulkanDevice::write_region(const tbuf_span& to, const void* from,
                                const std::uint64_t* host_strides, void* stream) {
  const Runs runs(to, host_strides);
  const auto* const host = static_cast<const std::byte*>(from);
  context_->require_driver();
  if (stream == nullptr && Transfers::write_mapped(slice_of(to), host, runs)) return;
  run(stream, [&](Context& shared) { shared.transfers.upload(slice_of(to), host, runs); });
}

bool VulkanDevice::copy(const tbuf_span& to, const tbuf_span& from, void* stream) {
  if (!owns(to) || !owns(from)) return false;
  run(stream, [&](Context& shared) {
    shared.transfers.copy(slice_of(to), slice_of(from), {to, strides_of(from)}, true);
  });
  return true;
}

bool VulkanDevice::copy_region(const tbuf_span& to, const tbuf_span& from, void* stream) {
  return copy(to, from, stream);
}

void VulkanDevice::fill(const tbuf_span& to, std::uint8_t value, void* stream) {
  run(stream, [&](Context& shared) { shared.transfers.fill(slice_of(to), value); });
}

bool VulkanDevice::convert(const tbuf_conversion& step, const tbuf_span& to, const tbuf_span& from,
                           void* stream) {
  if (!context().launcher.is_usable()) return false;
  bool is_queued = false;
  run(stream, [&](Context& shared) {
    is_queued = queue_conversion(shared.launcher, step, slice_of(to), slice_of(from));
  });
  return is_queued;
}

bool VulkanDevice::preprocess(const tbuf_preprocessing& work, void* stream) {
  if (!context().launcher.is_usable()) return false;
  bool is_queued = false;
  run(stream, [&](Context& shared) { is_queued = queue_preprocessing(shared.launcher, work); });
  return is_queued;
}

// ---- Streams and events ----

void* VulkanDevice::open_stream(const std::uint64_t* adopted, std::uint64_t& native) {
  native = reinterpret_cast<std::uintptr_t>(&context().native_stream());
  if (adopted != nullptr && *adopted != native) {
    plugin::fail(ErrorCode::invalid_argument, plugin::Hex{*adopted}, " is not a stream of this ",
                 "device; a VkQueue is adopted with its device, by tbuf::vulkan::adopt_device");
  }
  return context_.get();
}

void VulkanDevice::synchronize_stream(void* /*stream*/) { context().queue.drain(); }

void* VulkanDevice::record_event(void* /*stream*/) {
  return new Event{*context_, context().queue.mark()};
}

/// The streams of one VkDevice are in order already, and another's semaphore means nothing to it.
void VulkanDevice::wait_event(void* stream, void* event) {
  const auto& [owner, ticket] = *static_cast<Event*>(event);
  if (ticket <= owner.queue.completed() || (stream != nullptr && &owner == context_.get())) return;
  owner.require_driver();
  try {
    owner.queue.wait(ticket);
  } catch (const plugin::DeviceLost& loss) {
    if (&owner == context_.get()) throw;
    plugin::fail(ErrorCode::device, "the event is of another GPU: ", loss.what());
  }
}

bool VulkanDevice::query_event(void* event) {
  const auto& [owner, ticket] = *static_cast<Event*>(event);
  if (ticket <= owner.queue.completed()) return true;
  owner.require_driver();
  return owner.queue.is_complete(ticket);
}

void VulkanDevice::release_event(void* event) { delete static_cast<Event*>(event); }

}  // namespace tbuf::vulkan

TBUF_EXPORT_BACKEND(tbuf::vulkan::VulkanDevice)
