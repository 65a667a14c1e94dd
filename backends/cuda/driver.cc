#include "backends/cuda/driver.h"

#include <dlfcn.h>

#include <iterator>

namespace tbuf::cuda {
namespace {

using plugin::concat;
using plugin::fail;

std::string describe(const Driver& api, CUresult result) {
  const char* name = nullptr;
  const char* text = nullptr;
  api.cuGetErrorName(result, &name);
  api.cuGetErrorString(result, &text);
  if (name == nullptr || text == nullptr) return concat("CUDA error ", static_cast<int>(result));
  return concat(name, " (", text, ")");
}

std::string spell_version(int version) { return concat(version / 1000, ".", version % 1000 / 10); }

void* find_symbol(void* library, const char* name) {
  void* const symbol = dlsym(library, name);
  if (symbol == nullptr) {
    fail(ErrorCode::unavailable, "libcuda.so.1 lacks ", name, "; install a newer NVIDIA driver");
  }
  return symbol;
}

Driver load() {
  void* const library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) {
    fail(ErrorCode::unavailable, dlerror(),
         "; install the NVIDIA driver, or start the container with access to the GPUs");
  }
  Driver api{};
  // cuda.h defines many names as macros for their current versions, such as cuMemAlloc_v2.
#define TBUF_CUDA_QUOTE(name) #name
#define TBUF_CUDA_LOAD(name) \
  api.name = reinterpret_cast<decltype(api.name)>(find_symbol(library, TBUF_CUDA_QUOTE(name)));
  TBUF_CUDA_FUNCTIONS(TBUF_CUDA_LOAD)
  api.cuCtxRecordEvent =
      reinterpret_cast<decltype(api.cuCtxRecordEvent)>(dlsym(library, "cuCtxRecordEvent"));

  int version = 0;
  CUresult result = api.cuInit(0);
  if (result == CUDA_SUCCESS) result = api.cuDriverGetVersion(&version);
  if (result != CUDA_SUCCESS) {
    fail(ErrorCode::unavailable, "the NVIDIA driver did not start: ", describe(api, result),
         "; check nvidia-smi and CUDA_VISIBLE_DEVICES");
  }
  // Machine code loads on any driver of the toolkit's major version. PTX does not: see Module.
  if (version / 1000 < CUDA_VERSION / 1000) {
    fail(ErrorCode::unavailable, "the NVIDIA driver supports CUDA ", spell_version(version),
         ", and the kernels were built with CUDA ", toolkit_version(),
         "; update the driver, or build with an older toolkit in CUDA_PATH");
  }
  return api;
}

bool is_fatal(CUresult result) {
  switch (result) {
    case CUDA_ERROR_DEINITIALIZED:
    case CUDA_ERROR_ECC_UNCORRECTABLE:
    case CUDA_ERROR_NVLINK_UNCORRECTABLE:
    case CUDA_ERROR_ILLEGAL_ADDRESS:
    case CUDA_ERROR_LAUNCH_TIMEOUT:
    case CUDA_ERROR_CONTEXT_IS_DESTROYED:
    case CUDA_ERROR_ASSERT:
    case CUDA_ERROR_HARDWARE_STACK_ERROR:
    case CUDA_ERROR_ILLEGAL_INSTRUCTION:
    case CUDA_ERROR_MISALIGNED_ADDRESS:
    case CUDA_ERROR_INVALID_ADDRESS_SPACE:
    case CUDA_ERROR_INVALID_PC:
    case CUDA_ERROR_LAUNCH_FAILED:
    case CUDA_ERROR_EXTERNAL_DEVICE:
    case CUDA_ERROR_MPS_CLIENT_TERMINATED:
#if CUDA_VERSION >= 12080
    case CUDA_ERROR_CONTAINED:
    case CUDA_ERROR_TENSOR_MEMORY_LEAK:
#endif
      return true;
    default:
      return false;
  }
}

}  // namespace

const Driver& driver() {
  static const Driver api = load();
  return api;
}

std::string describe(CUresult result) { return describe(driver(), result); }

std::string driver_version() {
  int version = 0;
  TBUF_CU(cuDriverGetVersion, &version);
  return spell_version(version);
}

std::string toolkit_version() { return spell_version(CUDA_VERSION); }

void raise(CUresult result, const std::string& what) {
  const std::string message = concat(what, " failed with ", describe(result));
  if (is_fatal(result)) {
    throw plugin::DeviceLost(message + ", after which this process cannot use the GPU again");
  }
  switch (result) {
    case CUDA_ERROR_OUT_OF_MEMORY:
      throw Error(ErrorCode::out_of_memory, message);
    case CUDA_ERROR_NOT_SUPPORTED:
      throw Error(ErrorCode::unsupported, message);
    case CUDA_ERROR_NOT_INITIALIZED:
      fail(ErrorCode::unavailable, message, "; CUDA does not survive fork(), so fork first");
    default:
      throw Error(ErrorCode::device, message);
  }
}

PointerInfo::PointerInfo(CUdeviceptr address) {
  CUpointer_attribute attributes[] = {
      CU_POINTER_ATTRIBUTE_MEMORY_TYPE,      CU_POINTER_ATTRIBUTE_IS_MANAGED,
      CU_POINTER_ATTRIBUTE_MAPPED,           CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
      CU_POINTER_ATTRIBUTE_DEVICE_POINTER,   CU_POINTER_ATTRIBUTE_BUFFER_ID,
      CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, CU_POINTER_ATTRIBUTE_RANGE_SIZE};
  void* values[] = {&type, &managed, &mapped, &ordinal, &for_kernels, &buffer_id, &base, &size};
  TBUF_CU(cuPointerGetAttributes, std::size(attributes), attributes, values, address);
}

// The range's size would not do, since it may exceed the allocation's.
bool is_pinned(const PointerInfo& first, CUdeviceptr address, std::uint64_t size) {
  if (first.type != CU_MEMORYTYPE_HOST || first.managed != 0) return false;
  const PointerInfo last(address + size - 1);
  return last.type == first.type && last.base == first.base && last.buffer_id == first.buffer_id;
}

}  // namespace tbuf::cuda
