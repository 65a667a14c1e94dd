#include "backends/cuda/module.h"

#include "backends/cuda/kernels/kernel.h"

namespace tbuf::cuda {

Module::Module(const Context& context, const void* fatbin) : context_(context) {
  const Current current(context_);
  const CUresult result = driver().cuModuleLoadData(&handle_, fatbin);
  // Minor-version compatibility does not cover PTX, which needs a driver as new as its toolkit.
  if (result == CUDA_ERROR_UNSUPPORTED_PTX_VERSION) {
    plugin::fail(ErrorCode::unavailable, "the kernels have no machine code for ",
                 context.gpu().description(), ", and a driver of CUDA ", driver_version(),
                 " cannot compile the PTX of CUDA ", toolkit_version(), "; update the driver");
  }
  check(result, "cuModuleLoadData");
}

Module::~Module() {
  const Current current(context_, std::nothrow);
  driver().cuModuleUnload(handle_);
}

CUfunction Module::find(const char* name) const {
  const Current current(context_);
  CUfunction kernel = nullptr;
  TBUF_CU(cuModuleGetFunction, &kernel, handle_, name);
  return kernel;
}

void launch(CUfunction kernel, std::uint64_t blocks, const void* arguments, CUstream stream) {
  if (blocks == 0) return;
  if (blocks > max_blocks) {
    plugin::fail(ErrorCode::unsupported, "the work takes ", blocks, " blocks, and a launch has ",
                 max_blocks);
  }
  void* parameters[] = {const_cast<void*>(arguments)};
  TBUF_CU(cuLaunchKernel, kernel, blocks, 1, 1, block_threads, 1, 1, 0, stream, parameters,
          nullptr);
}

}  // namespace tbuf::cuda
