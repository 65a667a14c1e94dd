#pragma once

#include "backends/cuda/kernels/kernel.h"

namespace classify {

using tbuf::cuda::Address;

struct Layer {
  Address weights, bias;
  std::uint32_t inputs, outputs;
};

/// A block labels each image. Its workspace holds the scores, and then the hidden values.
struct KernelArguments {
  Layer hidden, output;
  std::uint32_t shift;
  Address images, labels, workspace;
  std::uint64_t workspace_per_image;
};

}  // namespace classify
