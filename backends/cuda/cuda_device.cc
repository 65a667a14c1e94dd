#include "backends/cuda/cuda_device.h"

#include <algorithm>
#include <memory>

namespace tbuf::cuda {
namespace {

using plugin::fail;

StreamState* state_of(void* stream) { return static_cast<StreamState*>(stream); }
std::optional<CUstream> handle_of(void* stream) {
  return stream != nullptr ? std::optional(state_of(stream)->handle) : std::nullopt;
}
CUdeviceptr start_of(const tbuf_span& span) { return span.memory->address + span.offset; }
CudaDevice& owner_of(const tbuf_span& span) {
  return *static_cast<CudaDevice*>(span.memory->device);
}
bool is_mirrored(const tbuf_memory& memory) { return (memory.flags & TBUF_MEMORY_MIRRORED) != 0; }

/// A span that has no region is one run, which has a rank of 0 here.
tbuf_region runs_of(const tbuf_span& span) {
  return span.region != nullptr ? *span.region : tbuf_region{.run_size = span.size};
}

HostTransfer transfer_of(const tbuf_span& span, const void* host,
                         const std::uint64_t* host_strides) {
  return {start_of(span), runs_of(span), static_cast<std::byte*>(const_cast<void*>(host)),
          host_strides, Memories::lies_on_host(*span.memory)};
}

bool mirrors(const plugin::Uri& uri, const Gpu& gpu) {
  if (uri.text("mirror")) return uri.flag("mirror");
  return gpu.attribute(CU_DEVICE_ATTRIBUTE_INTEGRATED) == 0;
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
      cache_size_(uri.number("cache").value_or(context_.gpu().total_memory() / 32)),
      kernels_(LoadedKernels::in(context_)),
      device_heap_(context_, cache_size_),
      memories_(context_, device_heap_, mirrors(uri, context_.gpu())),
      recycler_(context_, device_heap_),
      transfers_(context_, kernels_.launcher()),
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
  memories_.allocate(request, handle_of(request.stream), memory);
}

void CudaDevice::release(const tbuf_memory& memory, void* stream) {
  memories_.release(memory, handle_of(stream));
}

void CudaDevice::import_memory(const tbuf_handle& handle, tbuf_memory& memory) {
  memories_.import_memory(handle, memory);
}

void CudaDevice::export_memory(const tbuf_memory& memory, tbuf_handle& handle) {
  Memories::export_memory(memory, handle);
}

// ---- Work ----

/// Calls `work` with the CUDA stream to queue on.
template <class Work>
void CudaDevice::run(void* stream, Work work) {
  CallStream queue(context_, recycler_, stream);
  work(queue.state().handle);
  queue.finish();
}

/// The same for kernels that look up tables, so `work` also gets a PlaceTable.
template <class Work>
void CudaDevice::run_with_tables(void* stream, Work work) {
  CallStream queue(context_, recycler_, stream);
  StreamState& state = queue.state();
  const auto place = [&](std::span<const std::byte> bytes) {
    return state.tables.find_or_send(bytes, [&](CUdeviceptr to) {
      if (kernels_.launcher().put(to, bytes, state.handle)) return;
      transfers_.upload({to, {.run_size = bytes.size()}, const_cast<std::byte*>(bytes.data())},
                        state.handle);
    });
  };
  {
    const std::lock_guard lock(state.mutex);
    work(state.handle, place);
  }
  queue.finish();
}

void CudaDevice::sync(const tbuf_span& span, tbuf_direction direction, void* stream) {
  if (!is_mirrored(*span.memory)) return;
  const HostTransfer transfer =
      transfer_of(span, static_cast<std::byte*>(span.memory->host) + span.offset,
                  span.region != nullptr ? span.region->strides : nullptr);
  run(stream, [&](CUstream queue) { transfers_.queue_pinned(transfer, direction, queue); });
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
  copy_region(to, from, stream);
}

void CudaDevice::copy_region(const tbuf_span& to, const tbuf_span& from, void* stream) {
  CudaDevice& receiver = owner_of(to);
  CudaDevice& sender = owner_of(from);
  const tbuf_region written = runs_of(to);
  const tbuf_region read = runs_of(from);
  PitchedAddress target{start_of(to), written.strides};
  PitchedAddress source{start_of(from), read.strides};
  if (receiver.context_.handle() != sender.context_.handle()) {
    sender.open_to(receiver.context_);
    receiver.open_to(sender.context_);
    target.context = receiver.context_.handle();
    source.context = sender.context_.handle();
    const std::uint64_t max_pitch =
        std::min(receiver.context_.gpu().max_pitch(), sender.context_.gpu().max_pitch());
    return run(stream, [&](CUstream queue) {
      queue_pitched_copy(target, source, written, max_pitch, queue);
    });
  }
  // The driver may refuse pitches within a GPU, and its copies from host to host block.
  const bool takes_kernel = to.region != nullptr || (Memories::lies_on_host(*to.memory) &&
                                                     Memories::lies_on_host(*from.memory));
  run(stream, [&](CUstream queue) {
    if (takes_kernel) return kernels_.launcher().copy(target, source, written, queue);
    TBUF_CU(cuMemcpyAsync, target.first, source.first, to.size, queue);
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
  run(stream,
      [&](CUstream queue) { kernels_.launcher().fill(start_of(to), to.size, value, queue); });
}

void CudaDevice::convert(const tbuf_conversion& step, const tbuf_span& to, const tbuf_span& from,
                         void* stream) {
  run_with_tables(stream, [&](CUstream queue, const PlaceTable& place) {
    kernels_.launcher().convert(step, start_of(to), start_of(from), place, queue);
  });
}

bool CudaDevice::preprocess(const tbuf_preprocessing& work, void* stream) {
  bool is_queued = false;
  run_with_tables(stream, [&](CUstream queue, const PlaceTable& place) {
    is_queued = kernels_.frame_launcher().preprocess(work, place, queue);
  });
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
