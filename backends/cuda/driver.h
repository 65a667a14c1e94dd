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
  X(cuCtxGetId) X(cuCtxSynchronize) X(cuMemGetAddressRange)                                      \
  X(cuImportExternalMemory) X(cuExternalMemoryGetMappedBuffer) X(cuDestroyExternalMemory)        \
  X(cuMemGetInfo) X(cuMemAlloc) X(cuMemFree) X(cuMemAllocFromPoolAsync) X(cuMemFreeAsync)        \
  X(cuMemPoolCreate) X(cuMemPoolDestroy) X(cuMemPoolSetAttribute) X(cuMemPoolSetAccess)          \
  X(cuMemPoolTrimTo)                                                                             \
  X(cuMemHostAlloc) X(cuMemFreeHost) X(cuMemHostRegister) X(cuMemHostUnregister)                 \
  X(cuMemHostGetDevicePointer) X(cuPointerGetAttributes) X(cuMemcpyAsync) X(cuMemcpyPeerAsync)   \
  X(cuMemcpy2DAsync) X(cuMemcpy3DAsync) X(cuMemcpy3DPeerAsync)                                   \
  X(cuStreamCreate) X(cuStreamDestroy) X(cuStreamGetCtx) X(cuStreamSynchronize)                  \
  X(cuStreamWaitEvent) X(cuStreamWaitValue32)                                                    \
  X(cuEventCreate) X(cuEventDestroy) X(cuEventRecord) X(cuEventQuery) X(cuEventSynchronize)      \
  X(cuModuleLoadData) X(cuModuleUnload) X(cuModuleGetFunction) X(cuLaunchKernel)
// clang-format on

struct Driver {
#define TBUF_CUDA_MEMBER(name) decltype(&::name) name;  // NOLINT(bugprone-macro-parentheses)
  TBUF_CUDA_FUNCTIONS(TBUF_CUDA_MEMBER)
#undef TBUF_CUDA_MEMBER
  /// This is null in a driver from before CUDA 12.5.
  CUresult (*cuCtxRecordEvent)(CUcontext context, CUevent event);
};

/// Loads and initialises the driver at the first call. Throws `unavailable` with the reason.
const Driver& driver();

/// "CUDA_ERROR_OUT_OF_MEMORY (out of memory)"
std::string describe(CUresult result);

/// The version of CUDA that the driver supports, and that of the toolkit, as "12.6".
std::string driver_version();
std::string toolkit_version();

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

/// What the driver knows about an address. All is 0 for ordinary host memory. The context must be
/// current, and the address must not be one that was freed to a memory pool.
struct PointerInfo {
  explicit PointerInfo(CUdeviceptr address);

  unsigned type = 0;  ///< A CUmemorytype.
  unsigned managed = 0;
  unsigned mapped = 0;
  int ordinal = 0;
  CUdeviceptr for_kernels = 0;  ///< For registered host memory this may be another address.
  unsigned long long buffer_id = 0;
  /// These two give the reserved addresses, of which perhaps only some are mapped.
  CUdeviceptr base = 0;
  std::size_t size = 0;
};

/// Whether one pinned allocation or registration holds all `size` bytes from `address`, of which
/// `first` tells.
bool is_pinned(const PointerInfo& first, CUdeviceptr address, std::uint64_t size);

}  // namespace tbuf::cuda
