#pragma once

#include "backends/cuda/launcher.h"
#include "tbuf/abi/preprocessing.h"

namespace tbuf::cuda {

/// Queues the kernels of `preprocess`. The context must be current.
class FrameLauncher {
 public:
  explicit FrameLauncher(const Context& context);

  /// Queues one launch for the whole batch, or returns false and queues nothing.
  bool preprocess(const tbuf_preprocessing& work, const PlaceTable& place, CUstream stream) const;

 private:
  Module module_;
  CUfunction pairs_ = module_.find("tbuf_preprocess_pairs");
  CUfunction windows_ = module_.find("tbuf_preprocess_windows");
};

}  // namespace tbuf::cuda
