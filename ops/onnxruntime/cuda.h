// Running on a GPU: ONNX Runtime's providers, and the calls of the CUDA driver that they lack.
#pragma once

#include <cstdint>

#include "ops/onnxruntime/model.h"

namespace tbuf::onnxruntime {

/// Session options for that GPU and stream. Throws if this ONNX Runtime has no such provider, or
/// cannot load it.
Owned<OrtSessionOptions> make_gpu_options(const Model& model, std::uint32_t ordinal,
                                          std::uint64_t stream);

/// Makes a GPU current for a scope. ONNX Runtime would leave it so, on a thread that is the user's.
class CurrentGpu {
 public:
  explicit CurrentGpu(std::uint32_t ordinal);
  CurrentGpu(const CurrentGpu&) = delete;
  CurrentGpu& operator=(const CurrentGpu&) = delete;
  ~CurrentGpu();

  void synchronize(std::uint64_t stream) const;
  /// Returns when complete.
  void copy(std::uint64_t to, std::uint64_t from, std::size_t size, std::uint64_t stream) const;
};

}  // namespace tbuf::onnxruntime
