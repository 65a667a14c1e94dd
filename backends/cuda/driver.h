// NVIDIA's driver API, loaded at run time so that nothing here needs a CUDA library to load.
#pragma once

#include <cuda.h>

#include <string>

#include "tbuf/abi/failure.h"

namespace tbuf::cuda {

// clang-format off
#define TBUF_CUDA_FUNCTIONS(X)                                                                   \
  X(cuInit) X(cuDriverGetVersion) X(cuGetErrorName) X(cuGetErrorString)                          \
  X(cuDeviceGetCount) X(cuDeviceGet) X(cuDeviceGetName) X(cuDeviceGetAttribute)                  \
  X(cuDeviceTotalMem) X(cuDeviceCanAccessPeer)                                                   \
  X(cuDevicePrimaryCtxRetain) X(cuDevicePrimaryCtxRelease)                                       \
  X(cuCtxGetCurrent) X(cuCtxPushCurrent) X(cuCtxPopCurrent) X(cuCtxEnablePeerAccess)             \
  X(cuMemGetInfo) X(cuMemAlloc) X(cuMemFree) X(cuMemAllocFromPoolAsync) X(cuMemFreeAsync)        \
  X(cuMemPoolCreate) X(cuMemPoolDestroy) X(cuMemPoolSetAttribute) X(cuMemPoolSetAccess)          \
  X(cuMemPoolTrimTo)                                                                             \
  X(cuMemHostAlloc) X(cuMemFreeHost) X(cuMemHostRegister) X(cuMemHostUnregister)                 \
  X(cuMemHostGetDevicePointer) X(cuPointerGetAttributes) X(cuMemcpyAsync) X(cuMemcpyPeerAsync)   \
  X(cuMemcpy2DAsync) X(cuMemcpy3DAsync)                                                          \
  X(cuStreamCreate) X(cuStreamDestroy) X(cuStreamGetCtx) X(cuStreamSynchronize)                  \
  X(cuStreamWaitEvent) X(cuStreamWaitValue32)                                                    \
  X(cuEventCreate) X(cuEventDestroy) X(cuEventRecord) X(cuEventQuery) X(cuEventSynchronize)      \
  X(cuModuleLoadData) X(cuModuleUnload) X(cuModuleGetFunction) X(cuLaunchKernel)
// clang-format on

struct Driver {
#define TBUF_CUDA_MEMBER(name) decltype(&::name) name;  // NOLINT(bugprone-macro-parentheses)
  TBUF_CUDA_FUNCTIONS(TBUF_CUDA_MEMBER)
#undef TBUF_CUDA_MEMBER
};

/// Loads and initialises the driver at the first call. Throws `unavailable` with the reason.
const Driver& driver();

/// "CUDA_ERROR_OUT_OF_MEMORY (out of memory)"
std::string describe(CUresult result);

/// Throws the error that fits: `DeviceLost` for those after which a context never works again.
[[noreturn]] void raise(CUresult result, const std::string& what);

inline void check(CUresult result, const char* call) {
  if (result != CUDA_SUCCESS) [[unlikely]] {
    raise(result, call);
  }
}

/// Calls a driver function, and throws if it fails.
#define TBUF_CU(function, ...) \
  ::tbuf::cuda::check(::tbuf::cuda::driver().function(__VA_ARGS__), #function)

inline CUdeviceptr address_of(const void* host) { return reinterpret_cast<CUdeviceptr>(host); }

/// What the driver knows about an address. All is 0 for ordinary host memory.
struct PointerInfo {
  explicit PointerInfo(CUdeviceptr address);

  /// Whether the allocation has all those bytes.
  bool holds(CUdeviceptr address, std::uint64_t bytes) const {
    return address - base <= size && bytes <= size - (address - base);
  }

  unsigned type = 0;  ///< A CUmemorytype.
  unsigned managed = 0;
  int ordinal = 0;
  CUdeviceptr base = 0;
  std::size_t size = 0;
};

}  // namespace tbuf::cuda
