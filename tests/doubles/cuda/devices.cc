// Initialisation, errors, devices and contexts.
#include <unistd.h>

#include <cstdio>
#include <cstdlib>

#include "tests/doubles/cuda/state.h"

using namespace cuda_double;

namespace {

void start_context(Gpu& gpu) {
  static unsigned long long contexts = 0;
  gpu.context_id = ++contexts;
  gpu.default_stream = std::make_shared<Stream>(&gpu);
}

/// Returns how many objects were left, which the real driver frees too.
std::size_t destroy_context(State& all, Gpu& gpu) {
  const auto is_here = [&](const auto& entry) { return entry.second->gpu == &gpu; };
  const std::size_t left = all.clear(gpu);
  for (Gpu& other : all.gpus) other.reaches.erase(&gpu);
  gpu = {.ordinal = gpu.ordinal, .references = gpu.references};
  return left + std::erase_if(all.modules.objects, is_here);
}

}  // namespace

CUresult cuInit(unsigned Flags) {
  return call(__func__, [&](State& all) {
    require(Flags == 0, CUDA_ERROR_INVALID_VALUE, "the flags must be 0");
    if (all.machine.gpus == 0) throw Refusal{CUDA_ERROR_NO_DEVICE};
    if (all.process != 0) return;
    all.process = getpid();
    // So the driver is gone by the time that older statics are destroyed.
    std::atexit([] {
      const std::lock_guard lock(state().mutex);
      state().exiting = true;
    });
  });
}

CUresult cuDriverGetVersion(int* driverVersion) {
  return call(__func__, [&](State& all) { *driverVersion = all.machine.driver_version; });
}

CUresult cuGetErrorName(CUresult error, const char** pStr) {
#define NAMED(name) {name, #name}
  static const auto* const names = new std::map<CUresult, const char*>{
      NAMED(CUDA_ERROR_INVALID_VALUE),   NAMED(CUDA_ERROR_OUT_OF_MEMORY),
      NAMED(CUDA_ERROR_NOT_INITIALIZED), NAMED(CUDA_ERROR_DEINITIALIZED),
      NAMED(CUDA_ERROR_NO_DEVICE),       NAMED(CUDA_ERROR_ILLEGAL_ADDRESS),
      NAMED(CUDA_ERROR_NOT_FOUND),       NAMED(CUDA_ERROR_UNKNOWN),
      NAMED(CUDA_ERROR_NOT_SUPPORTED)};
  const auto found = names->find(error);
  *pStr = found != names->end() ? found->second : nullptr;
  return *pStr != nullptr ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGetErrorString(CUresult /*error*/, const char** pStr) {
  *pStr = "from the driver's double";
  return CUDA_SUCCESS;
}

// ---- Devices ----

CUresult cuDeviceGetCount(int* count) {
  return call(__func__, [&](State& all) { *count = all.machine.gpus; });
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  return call(__func__, [&](State& all) { *device = all.gpu(ordinal).ordinal; });
}

CUresult cuDeviceGetName(char* name, int len, CUdevice dev) {
  return call(__func__, [&](State& all) {
    std::snprintf(name, len, "Test double %d", all.gpu(dev).ordinal);
  });
}

CUresult cuDeviceTotalMem(std::size_t* bytes, CUdevice dev) {
  return call(__func__, [&](State& all) {
    all.gpu(dev);
    *bytes = all.machine.memory;
  });
}

CUresult cuDeviceGetAttribute(int* pi, CUdevice_attribute attrib, CUdevice dev) {
  return call(__func__, [&](State& all) {
    all.gpu(dev);
    const Machine& machine = all.machine;
    const std::map<CUdevice_attribute, int> values{
        {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, machine.compute_capability / 10},
        {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, machine.compute_capability % 10},
        {CU_DEVICE_ATTRIBUTE_COMPUTE_MODE, CU_COMPUTEMODE_DEFAULT},
        {CU_DEVICE_ATTRIBUTE_MAX_PITCH, machine.max_pitch},
        {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 1},  // So that small work fills the GPU.
        {CU_DEVICE_ATTRIBUTE_INTEGRATED, machine.integrated},
        {CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED, machine.has_pools}};
    require(values.contains(attrib), CUDA_ERROR_INVALID_VALUE, "the double lacks attribute ",
            static_cast<int>(attrib));
    *pi = values.at(attrib);
  });
}

CUresult cuDeviceCanAccessPeer(int* canAccessPeer, CUdevice dev, CUdevice peerDev) {
  return call(__func__, [&](State& all) {
    *canAccessPeer =
        all.gpu(dev).ordinal != all.gpu(peerDev).ordinal && all.machine.has_peer_access;
  });
}

// ---- Contexts ----

CUresult cuDevicePrimaryCtxRetain(CUcontext* pctx, CUdevice dev) {
  return call(__func__, [&](State& all) {
    Gpu& gpu = all.gpu(dev);
    ++gpu.references;
    if (gpu.context_id == 0) start_context(gpu);
    *pctx = reinterpret_cast<CUcontext>(&gpu);
  });
}

CUresult cuDevicePrimaryCtxRelease(CUdevice dev) {
  const auto release = [&](State& all) {
    Gpu& gpu = all.gpu(dev);
    require(gpu.references > 0, CUDA_ERROR_INVALID_CONTEXT, "it was not retained");
    std::size_t left = 0;
    if (--gpu.references == 0) left = destroy_context(all, gpu);
    if (gpu.references == 1 && all.has_modules(gpu)) left = all.clear(gpu);
    require(left == 0, CUDA_SUCCESS, left, " objects outlive the users of GPU ", gpu.ordinal);
  };
  return call(__func__, release, Effect::releases);
}

CUresult cuDevicePrimaryCtxReset(CUdevice dev) {
  return call(__func__, [&](State& all) { destroy_context(all, all.gpu(dev)); });
}

CUresult cuCtxGetId(CUcontext ctx, unsigned long long* ctxId) {
  return call(__func__, [&](State& all) { *ctxId = all.gpu(ctx).context_id; });
}

CUresult cuCtxSynchronize() {
  return call(__func__, [&](State& all) {
    all.run_all(all.current());
    all.shrink_pools();
    all.working();
  });
}

CUresult cuCtxGetCurrent(CUcontext* pctx) {
  return call(__func__, [&](State&) {
    const ContextStack& stack = context_stack();
    *pctx = stack.depth > 0 ? reinterpret_cast<CUcontext>(stack.entries[stack.depth - 1]) : nullptr;
  });
}

CUresult cuCtxPushCurrent(CUcontext ctx) {
  return call(__func__, [&](State& all) {
    ContextStack& stack = context_stack();
    require(stack.depth < std::ssize(stack.entries), CUDA_ERROR_INVALID_VALUE, "nothing pops");
    Gpu& gpu = all.gpu(ctx);
    stack.entries[stack.depth++] = &gpu;
  });
}

CUresult cuCtxPopCurrent(CUcontext* pctx) {
  const auto pop = [&](State&) {
    ContextStack& stack = context_stack();
    require(stack.depth > 0, CUDA_ERROR_INVALID_CONTEXT, "no context is current");
    *pctx = reinterpret_cast<CUcontext>(stack.entries[--stack.depth]);
  };
  return call(__func__, pop, Effect::releases);
}

CUresult cuCtxEnablePeerAccess(CUcontext peerContext, unsigned Flags) {
  return call(__func__, [&](State& all) {
    Gpu& gpu = all.working();
    const Gpu& peer = all.gpu(peerContext);
    require(Flags == 0, CUDA_ERROR_INVALID_VALUE, "the flags must be 0");
    require(&peer != &gpu, CUDA_ERROR_INVALID_CONTEXT, "the peer is the current context");
    require(all.machine.has_peer_access, CUDA_ERROR_PEER_ACCESS_UNSUPPORTED, "these are no peers");
    if (!gpu.reaches.insert(&peer).second) throw Refusal{CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED};
  });
}
