#pragma once

#include <optional>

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
  /// A kernel, and the size of its tiles.
  struct Choice {
    CUfunction kernel;
    unsigned columns, rows;
  };

  std::optional<Choice> choose(const tbuf_preprocessing& work) const;

  Module module_;
  std::uint64_t resident_blocks_;  // So many fill the GPU.
  CUfunction pairs_ = module_.find("tbuf_preprocess_pairs");
  CUfunction bands_ = module_.find("tbuf_preprocess_bands");
  CUfunction windows_ = module_.find("tbuf_preprocess_windows");
};

}  // namespace tbuf::cuda
