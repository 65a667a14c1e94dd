#include "backends/cuda/memories.h"

#include <atomic>
#include <memory>

#include "backends/cpu/shared_file.h"
#include "backends/cuda/foreign.h"

namespace tbuf::cuda {

using plugin::fail;

/// What `tbuf_memory::state` points to. Each kind of memory has only some of these.
struct Memories::State {
  DeviceBlock block;
  void* pinned = nullptr;
  std::optional<cpu::SharedFile> file;
  std::optional<HostPin> pin;  // It ends before the file's mapping does.
  std::shared_ptr<ExternalMemory> external;
  bool lies_on_host = false;
  /// Another library has its address, and may have queued work on any stream.
  std::atomic<bool> is_lent = false;
};

void Memories::allocate(const tbuf_allocation& request, std::optional<CUstream> stream,
                        tbuf_memory& memory) {
  auto state = std::make_unique<State>();
  const bool is_shared = request.kind == TBUF_MEMORY_SHARED;
  if (request.kind == TBUF_MEMORY_DEVICE) {
    state->block = heap_.allocate(request.size, stream);
  } else {
    if (is_shared && mirrors_) state->block = heap_.allocate(request.size, std::nullopt);
    try {
      state->pinned = allocate_pinned(context_, request.size);
    } catch (...) {
      heap_.release(state->block, std::nullopt);
      throw;
    }
  }
  state->lies_on_host = is_shared && !mirrors_;
  memory.kind = request.kind;
  memory.flags = is_shared && mirrors_ ? TBUF_MEMORY_MIRRORED : 0;
  memory.host = state->pinned;
  // Kernels reach what cuMemHostAlloc gave at the host's own address.
  memory.address = state->lies_on_host ? address_of(state->pinned) : state->block.address;
  memory.native = memory.address;
  memory.state = state.release();
}

void Memories::import_memory(const tbuf_handle& handle, tbuf_memory& memory) {
  auto state = std::make_unique<State>();
  memory.kind = TBUF_MEMORY_DEVICE;
  switch (handle.type) {
    case TBUF_HANDLE_DEVICE_ADDRESS:
    case TBUF_HANDLE_NATIVE: {
      const CheckedAddress checked =
          check_device_range(context_, handle.value + handle.offset, memory.size);
      memory.address = checked.for_kernels;
      state->lies_on_host = checked.is_on_host;
      break;
    }
    case TBUF_HANDLE_HOST_POINTER:
      pin(reinterpret_cast<void*>(handle.value + handle.offset), *state, memory);
      break;
    case TBUF_HANDLE_MEMFD:
      state->file = cpu::SharedFile::import(handle, memory.size);
      if (!state->file->is_writable()) memory.flags = TBUF_MEMORY_READ_ONLY;
      pin(state->file->data(), *state, memory);
      break;
    case TBUF_HANDLE_DMA_BUF: {
      auto file = posix::Descriptor::duplicate(handle.value);
      if (!file.is_writable()) memory.flags = TBUF_MEMORY_READ_ONLY;
      state->external = dma_bufs_.map(std::move(file), handle, memory.size);
      break;
    }
    case TBUF_HANDLE_OPAQUE_FD:  // Nothing tells its size, or whether two are the same object.
      state->external = std::make_shared<ExternalMemory>(
          context_, CU_EXTERNAL_MEMORY_HANDLE_TYPE_OPAQUE_FD,
          posix::Descriptor::duplicate(handle.value), handle.offset + memory.size);
      break;
    default:
      fail(ErrorCode::unsupported, "CUDA imports no handle of type ", handle.type);
  }
  if (state->external) memory.address = state->external->address() + handle.offset;
  memory.native = memory.address;
  memory.state = state.release();
}

void Memories::pin(void* host, State& state, tbuf_memory& memory) const {
  state.pin.emplace(context_, host, memory.size, (memory.flags & TBUF_MEMORY_READ_ONLY) == 0);
  memory.host = host;
  memory.kind = mirrors_ ? TBUF_MEMORY_HOST : TBUF_MEMORY_SHARED;
  if (mirrors_) return;
  const Current current(context_);
  CUdeviceptr address = 0;
  TBUF_CU(cuMemHostGetDevicePointer, &address, host, 0);
  memory.address = address;
  state.lies_on_host = true;
}

void Memories::export_memory(const tbuf_memory& memory, tbuf_handle& handle) {
  const bool on_device =
      handle.type == TBUF_HANDLE_NATIVE || handle.type == TBUF_HANDLE_DEVICE_ADDRESS;
  handle.value = on_device                                 ? memory.address
                 : handle.type == TBUF_HANDLE_HOST_POINTER ? address_of(memory.host)
                                                           : 0;
  handle.offset = 0;
  if (handle.value == 0) {
    fail(ErrorCode::unsupported, "CUDA exports the pointers that a memory has, and no descriptors");
  }
  if (on_device) static_cast<State*>(memory.state)->is_lent = true;
}

void Memories::release(const tbuf_memory& memory, std::optional<CUstream> stream) noexcept {
  const std::unique_ptr<State> state(static_cast<State*>(memory.state));
  const bool has_host_side = state->pinned != nullptr;
  if (state->is_lent) {
    if (!has_host_side && heap_.release_behind_all_work(state->block)) return;
    const Current current(context_, std::nothrow);
    driver().cuCtxSynchronize();
  } else if (has_host_side && stream) {  // The host's side has no stream order.
    const Current current(context_, std::nothrow);
    driver().cuStreamSynchronize(*stream);
  }
  heap_.release(state->block, has_host_side ? std::nullopt : stream);
  if (has_host_side) release_pinned(context_, state->pinned);
}

bool Memories::lies_on_host(const tbuf_memory& memory) {
  return memory.state != nullptr && static_cast<const State*>(memory.state)->lies_on_host;
}

}  // namespace tbuf::cuda
