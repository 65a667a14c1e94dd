#include "backends/cuda/loaded_kernels.h"

#include <map>
#include <mutex>

namespace tbuf::cuda {

const LoadedKernels& LoadedKernels::in(const Context& context) {
  struct Loaded {
    std::mutex mutex;
    std::map<unsigned long long, LoadedKernels> by_context;
  };
  static auto* const loaded = new Loaded;
  // cudaDeviceReset destroys the modules. The context then has the same handle, and another id.
  unsigned long long id = 0;
  TBUF_CU(cuCtxGetId, context.handle(), &id);
  const std::lock_guard lock(loaded->mutex);
  return loaded->by_context.try_emplace(id, context.gpu()).first->second;
}

}  // namespace tbuf::cuda
