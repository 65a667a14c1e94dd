#pragma once

#include <cstdint>

#include "backends/cuda/context.h"

namespace tbuf::cuda {

/// The kernels of one fatbin, loaded in one context.
class Module {
 public:
  Module(const Context& context, const void* fatbin);
  Module(const Module&) = delete;
  Module& operator=(const Module&) = delete;
  ~Module();

  /// Finding a kernel loads it, which may wait for the whole GPU. So find each before any work.
  CUfunction find(const char* name) const;

 private:
  const Context& context_;
  CUmodule handle_ = nullptr;
};

/// Queues a kernel of kernels/kernel.h, whose one parameter is `*arguments`. The context must be
/// current.
void launch(CUfunction kernel, std::uint64_t blocks, const void* arguments, CUstream stream);

}  // namespace tbuf::cuda
