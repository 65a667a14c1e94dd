#pragma once

#include <array>

#include "backends/cuda/module.h"
#include "backends/cuda/streams.h"
#include "tbuf/abi/conversion.h"

namespace tbuf::cuda {

/// Queues the backend's kernels. The context must be current.
class Launcher {
 public:
  explicit Launcher(const Context& context);

  void fill(CUdeviceptr to, std::uint64_t size, std::uint8_t value, CUstream stream) const;
  void convert(const tbuf_conversion& step, CUdeviceptr to, CUdeviceptr from, TableMemory& tables,
               CUstream stream) const;
  /// Sends whole 32-bit words inside launches, so the host never waits for the stream.
  void put(CUdeviceptr to, const void* words, std::uint64_t size, CUstream stream) const;

 private:
  void convert_general(const tbuf_conversion& step, CUdeviceptr to, CUdeviceptr from,
                       TableMemory& tables, CUstream stream) const;

  Module module_;
  CUfunction fill_ = module_.find("tbuf_fill");
  CUfunction put_ = module_.find("tbuf_put");
  CUfunction general_ = module_.find("tbuf_convert_general");
  CUfunction wide_ = module_.find("tbuf_cast_wide");
  // In the order of choice.h's Kernel.
  std::array<CUfunction, 7> fast_{
      module_.find("tbuf_convert_runs"),       module_.find("tbuf_convert_pixels"),
      module_.find("tbuf_convert_squares"),    module_.find("tbuf_convert_rows"),
      module_.find("tbuf_convert_mixed_rows"), module_.find("tbuf_convert_tiles"),
      module_.find("tbuf_convert_mixed_tiles")};
};

}  // namespace tbuf::cuda
