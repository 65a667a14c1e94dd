#include "backends/cuda/cuda_device.h"

#include <memory>

#include "backends/cuda/foreign.h"

namespace tbuf::cuda {
namespace {

using plugin::fail;

// What `tbuf_memory::state` points to, unless it is the HostPin of an imported pointer.
char allocated_tag;
char wrapped_tag;

StreamState* state_of(void* stream) { return static_cast<StreamState*>(stream); }
std::optional<CUstream> handle_of(void* stream) {
  return stream != nullptr ? std::optional(state_of(stream)->handle) : std::nullopt;
}
CUdeviceptr start_of(const tbuf_span& span) { return span.memory->address + span.offset; }
CudaDevice& owner_of(const tbuf_span& span) {
  return *static_cast<CudaDevice*>(span.memory->device);
}
bool is_mirrored(const tbuf_memory& memory) { return (memory.flags & TBUF_MEMORY_MIRRORED) != 0; }

/// The span need not have a region.
HostTransfer transfer_of(const tbuf_span& span, const void* host,
                         const std::uint64_t* host_strides) {
  return {start_of(span),
          span.region != nullptr ? *span.region : tbuf_region{.run_size = span.size},
          static_cast<std::byte*>(const_cast<void*>(host)), host_strides};
}

}  // namespace

void CudaDevice::list_devices(const plugin::DeviceList& list) {
  for (std::uint32_t ordinal = 0, count = Gpu::count(); ordinal < count; ++ordinal) {
    const Gpu gpu(ordinal);
    list.add(std::to_string(ordinal), gpu.description(), gpu.obstacle());
  }
}

CudaDevice::CudaDevice(const plugin::Uri& uri, tbuf_device_info& info)
    : context_(Gpu(uri.ordinal())),
      selector_(std::to_string(uri.ordinal())),
      description_(context_.gpu().description()),
      integrated_(context_.gpu().attribute(CU_DEVICE_ATTRIBUTE_INTEGRATED) != 0),
      cache_size_(uri.number("cache").value_or(context_.gpu().total_memory() / 32)),
      device_heap_(context_, cache_size_),
      recycler_(context_, device_heap_),
      transfers_(context_),
      launcher_(context_),
      holds_(context_) {
  info.selector = selector_.c_str();
  info.description = description_.c_str();
  info.ordinal = uri.ordinal();
  info.address_space = TBUF_SPACE_CUDA;
  info.sync_granularity = 1;
  info.pool_size = cache_size_;
  info.domain = context_.handle();
  info.native = reinterpret_cast<std::uint64_t>(context_.handle());
}

// ---- Memory ----

void CudaDevice::allocate(const tbuf_allocation& request, tbuf_memory& memory) {
  memory.kind = request.kind;
  memory.state = &allocated_tag;
  if (request.kind == TBUF_MEMORY_DEVICE) {
    memory.address = device_heap_.allocate(request.size, handle_of(request.stream));
  } else if (request.kind == TBUF_MEMORY_HOST) {
    memory.host = allocate_pinned(context_, request.size);
  } else if (integrated_) {
    memory.host = allocate_pinned(context_, request.size);
    memory.address = address_of(memory.host);  // Addressing is unified on every 64-bit system.
  } else {
    memory.flags = TBUF_MEMORY_MIRRORED;
    memory.address = device_heap_.allocate(request.size, std::nullopt);
    try {
      memory.host = allocate_pinned(context_, request.size);
    } catch (...) {
      device_heap_.release(memory.address, std::nullopt);
      throw;
    }
  }
  memory.native = memory.address;
}

void CudaDevice::release(const tbuf_memory& memory, void* stream) {
  if (memory.state == &wrapped_tag) return;
  if (memory.state != &allocated_tag) return delete static_cast<HostPin*>(memory.state);
  if (memory.kind == TBUF_MEMORY_DEVICE) {
    return device_heap_.release(memory.address, handle_of(stream));
  }
  if (stream != nullptr) {  // The host's side has no stream order.
    const Current current(context_, std::nothrow);
    driver().cuStreamSynchronize(state_of(stream)->handle);
  }
  if (is_mirrored(memory)) device_heap_.release(memory.address, std::nullopt);
  release_pinned(context_, memory.host);
}

void CudaDevice::import_memory(const tbuf_handle& handle, tbuf_memory& memory) {
  const std::uint64_t address = handle.value + handle.offset;
  if (handle.type == TBUF_HANDLE_DEVICE_ADDRESS || handle.type == TBUF_HANDLE_NATIVE) {
    check_device_range(context_, address, memory.size);
    memory.kind = TBUF_MEMORY_DEVICE;
    memory.address = address;
    memory.state = &wrapped_tag;
  } else if (handle.type == TBUF_HANDLE_HOST_POINTER) {
    memory.host = reinterpret_cast<void*>(address);
    auto pin = std::make_unique<HostPin>(context_, memory.host, memory.size);
    memory.kind = integrated_ ? TBUF_MEMORY_SHARED : TBUF_MEMORY_HOST;
    if (integrated_) memory.address = map(memory.host);
    memory.state = pin.release();
  } else {
    fail(ErrorCode::unsupported, "CUDA imports host pointers and device pointers, not file ",
         "descriptors; map the descriptor, and import the pointer");
  }
  memory.native = memory.address;
}

CUdeviceptr CudaDevice::map(void* pinned) const {
  const Current current(context_);
  CUdeviceptr address = 0;
  TBUF_CU(cuMemHostGetDevicePointer, &address, pinned, 0);
  return address;
}

void CudaDevice::export_memory(const tbuf_memory& memory, tbuf_handle& handle) {
  const bool on_device =
      handle.type == TBUF_HANDLE_NATIVE || handle.type == TBUF_HANDLE_DEVICE_ADDRESS;
  handle.value = on_device                                 ? memory.address
                 : handle.type == TBUF_HANDLE_HOST_POINTER ? address_of(memory.host)
                                                           : 0;
  handle.offset = 0;
  if (handle.value == 0) {
    fail(ErrorCode::unsupported, "CUDA exports the pointers that a memory has, and no descriptors");
  }
}

// ---- Work ----

/// Calls `work` with the CUDA stream to queue on.
template <class Work>
void CudaDevice::run(void* stream, Work work) {
  CallStream queue(context_, recycler_, stream);
  work(queue.state().handle);
  queue.finish();
}

void CudaDevice::sync(const tbuf_span& span, tbuf_direction direction, void* stream) {
  if (!is_mirrored(*span.memory)) return;
  const HostTransfer transfer =
      transfer_of(span, static_cast<std::byte*>(span.memory->host) + span.offset,
                  span.region != nullptr ? span.region->strides : nullptr);
  run(stream, [&](CUstream queue) { transfers_.queue_dma(transfer, direction, queue); });
}

void CudaDevice::sync_region(const tbuf_span& span, tbuf_direction direction, void* stream) {
  sync(span, direction, stream);
}

void CudaDevice::read(const tbuf_span& from, void* to, void* stream) {
  read_region(from, to, nullptr, stream);
}

void CudaDevice::read_region(const tbuf_span& from, void* to, const std::uint64_t* host_strides,
                             void* stream) {
  const HostTransfer transfer = transfer_of(from, to, host_strides);
  run(stream, [&](CUstream queue) { transfers_.download(transfer, queue); });
}

void CudaDevice::write(const tbuf_span& to, const void* from, void* stream) {
  write_region(to, from, nullptr, stream);
}

void CudaDevice::write_region(const tbuf_span& to, const void* from,
                              const std::uint64_t* host_strides, void* stream) {
  const HostTransfer transfer = transfer_of(to, from, host_strides);
  run(stream, [&](CUstream queue) { transfers_.upload(transfer, queue); });
}

void CudaDevice::copy(const tbuf_span& to, const tbuf_span& from, void* stream) {
  CudaDevice& receiver = owner_of(to);
  CudaDevice& sender = owner_of(from);
  if (receiver.context_.handle() == sender.context_.handle()) {
    return run(stream, [&](CUstream queue) {
      TBUF_CU(cuMemcpyAsync, start_of(to), start_of(from), to.size, queue);
    });
  }
  sender.open_to(receiver.context_);
  receiver.open_to(sender.context_);
  run(stream, [&](CUstream queue) {
    TBUF_CU(cuMemcpyPeerAsync, start_of(to), receiver.context_.handle(), start_of(from),
            sender.context_.handle(), to.size, queue);
  });
}

/// Failing here is no error: the driver then copies through the host.
void CudaDevice::open_to(const Context& peer) {
  const std::lock_guard lock(peers_mutex_);
  if (!peers_.insert(peer.gpu().ordinal()).second) return;
  int possible = 0;
  driver().cuDeviceCanAccessPeer(&possible, peer.gpu().handle(), context_.gpu().handle());
  if (possible == 0) return;
  const Current current(peer);
  device_heap_.open_to(peer.gpu());
  driver().cuCtxEnablePeerAccess(context_.handle(), 0);  // For memory that no pool gave.
}

void CudaDevice::fill(const tbuf_span& to, std::uint8_t value, void* stream) {
  run(stream, [&](CUstream queue) { launcher_.fill(start_of(to), to.size, value, queue); });
}

void CudaDevice::convert(const tbuf_conversion& step, const tbuf_span& to, const tbuf_span& from,
                         void* stream) {
  CallStream queue(context_, recycler_, stream);
  {
    StreamState& state = queue.state();
    const std::lock_guard lock(state.mutex);
    launcher_.convert(step, start_of(to), start_of(from), state.tables, state.handle);
  }
  queue.finish();
}

bool CudaDevice::preprocess(const tbuf_preprocessing& work, void* stream) {
  CallStream queue(context_, recycler_, stream);
  const bool is_queued = frame_launcher_.preprocess(work, queue.state());
  queue.finish();
  return is_queued;
}

// ---- Streams and events ----

void* CudaDevice::open_stream(const std::uint64_t* adopted, std::uint64_t& native) {
  const Current current(context_);
  auto state = std::make_unique<StreamState>(
      context_, device_heap_,
      adopted != nullptr ? std::optional(reinterpret_cast<CUstream>(*adopted)) : std::nullopt);
  if (state->handle == CU_STREAM_PER_THREAD) {
    fail(ErrorCode::invalid_argument, "cudaStreamPerThread is another stream on each thread, and ",
         "any thread may use a tbuf::Stream; adopt one from cudaStreamCreate");
  }
  if (!state->owned) {
    CUcontext home = nullptr;
    TBUF_CU(cuStreamGetCtx, state->handle, &home);
    if (home != context_.handle()) {
      fail(ErrorCode::invalid_argument, "the stream ", plugin::Hex{*adopted},
           " is not in the primary context of cuda:", selector_, "; adopt it on its own GPU");
    }
  }
  native = reinterpret_cast<std::uint64_t>(state->handle);
  return state.release();
}

void CudaDevice::close_stream(void* stream) { delete state_of(stream); }

void CudaDevice::synchronize_stream(void* stream) {
  const Current current(context_);
  TBUF_CU(cuStreamSynchronize, state_of(stream)->handle);
}

void* CudaDevice::record_event(void* stream) {
  const Current current(context_);
  CUevent event = recycler_.take_event();
  if (const CUresult result = driver().cuEventRecord(event, state_of(stream)->handle)) {
    recycler_.put_back(event);
    raise(result, "cuEventRecord");
  }
  return event;
}

void CudaDevice::wait_event(void* stream, void* event) {
  const Current current(context_);
  if (stream == nullptr) return TBUF_CU(cuEventSynchronize, static_cast<CUevent>(event));
  TBUF_CU(cuStreamWaitEvent, state_of(stream)->handle, static_cast<CUevent>(event), 0);
}

bool CudaDevice::query_event(void* event) {
  const Current current(context_);
  const CUresult result = driver().cuEventQuery(static_cast<CUevent>(event));
  if (result == CUDA_ERROR_NOT_READY) return false;
  check(result, "cuEventQuery");
  return true;
}

void CudaDevice::release_event(void* event) { recycler_.put_back(static_cast<CUevent>(event)); }

void* CudaDevice::hold_stream(void* stream) {
  StreamState& state = *state_of(stream);
  const Current current(context_);
  const std::lock_guard lock(state.mutex);
  if (state.past_holds == nullptr) state.past_holds = recycler_.take_event();
  std::uint32_t* const word = holds_.hold(state.handle);
  if (const CUresult result = driver().cuEventRecord(state.past_holds, state.handle)) {
    holds_.release(word);
    raise(result, "cuEventRecord");
  }
  return word;
}

void CudaDevice::release_hold(void* hold) { holds_.release(static_cast<std::uint32_t*>(hold)); }

}  // namespace tbuf::cuda

TBUF_EXPORT_BACKEND(tbuf::cuda::CudaDevice)
