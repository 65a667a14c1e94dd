#include "backends/cuda/context.h"

#include <array>

namespace tbuf::cuda {

using plugin::concat;
using plugin::fail;

std::uint32_t Gpu::count() {
  int count = 0;
  TBUF_CU(cuDeviceGetCount, &count);
  return count;
}

Gpu::Gpu(std::uint32_t ordinal) : ordinal_(ordinal) {
  if (const std::uint32_t present = count(); ordinal >= present) {
    fail(ErrorCode::unavailable, "there is no GPU ", ordinal, ": the driver shows ", present,
         ", numbered from 0");
  }
  TBUF_CU(cuDeviceGet, &handle_, static_cast<int>(ordinal));
}

int Gpu::attribute(CUdevice_attribute which) const {
  int value = 0;
  TBUF_CU(cuDeviceGetAttribute, &value, which, handle_);
  return value;
}

std::uint64_t Gpu::total_memory() const {
  std::size_t bytes = 0;
  TBUF_CU(cuDeviceTotalMem, &bytes, handle_);
  return bytes;
}

std::string Gpu::description() const {
  std::array<char, 256> name{};
  TBUF_CU(cuDeviceGetName, name.data(), name.size() - 1, handle_);
  return concat(name.data(), ", sm_", attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR),
                attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR), ", ", total_memory() >> 20,
                " MiB", attribute(CU_DEVICE_ATTRIBUTE_INTEGRATED) != 0 ? ", integrated" : "");
}

std::string Gpu::obstacle() const {
  const int major = attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
  const int minor = attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  if (major * 10 + minor < 75) {
    return concat("its compute capability is ", major, ".", minor, ", and 7.5 is the least");
  }
  if (attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_MODE) == CU_COMPUTEMODE_PROHIBITED) {
    return "its compute mode is 'prohibited', which an administrator can change with nvidia-smi";
  }
  return "";
}

Context::Context(const Gpu& gpu) : gpu_(gpu) {
  if (const std::string obstacle = gpu.obstacle(); !obstacle.empty()) {
    fail(ErrorCode::unavailable, obstacle);
  }
  const CUresult result = driver().cuDevicePrimaryCtxRetain(&handle_, gpu.handle());
  if (result == CUDA_ERROR_DEVICE_UNAVAILABLE) {
    fail(ErrorCode::unavailable, "another process has GPU ", gpu.ordinal(), " to itself");
  }
  check(result, "cuDevicePrimaryCtxRetain");
}

Context::~Context() { driver().cuDevicePrimaryCtxRelease(gpu_.handle()); }

Current::Current(const Context& context) {
  check(enter(context.handle()), "making the GPU's context current");
}

Current::Current(const Context& context, std::nothrow_t) noexcept { enter(context.handle()); }

CUresult Current::enter(CUcontext context) noexcept {
  CUcontext found = nullptr;
  if (driver().cuCtxGetCurrent(&found) == CUDA_SUCCESS && found == context) return CUDA_SUCCESS;
  const CUresult result = driver().cuCtxPushCurrent(context);
  pushed_ = result == CUDA_SUCCESS;
  return result;
}

Current::~Current() {
  CUcontext popped = nullptr;
  if (pushed_) driver().cuCtxPopCurrent(&popped);
}

CUstream create_stream() {
  CUstream stream = nullptr;
  TBUF_CU(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
  return stream;
}

}  // namespace tbuf::cuda
