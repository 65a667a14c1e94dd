#pragma once

#include <array>
#include <functional>
#include <span>

#include "backends/cuda/module.h"
#include "backends/cuda/pitched_copy.h"
#include "tbuf/abi/conversion.h"

namespace tbuf::cuda {

/// Returns where a table with these bytes lies on the GPU, for the launch that is queued next.
using PlaceTable = std::function<CUdeviceptr(std::span<const std::byte> bytes)>;

/// Queues the backend's kernels. The context must be current.
class Launcher {
 public:
  explicit Launcher(const Context& context);

  void fill(CUdeviceptr to, std::uint64_t size, std::uint8_t value, CUstream stream) const;
  /// Copies the runs that `shape` counts. Kernels must be able to reach both addresses.
  void copy(PitchedAddress to, PitchedAddress from, const tbuf_region& shape,
            CUstream stream) const;
  void convert(const tbuf_conversion& step, CUdeviceptr to, CUdeviceptr from,
               const PlaceTable& place, CUstream stream) const;
  /// Sends whole 32-bit words inside one launch. If they do not fit, it returns false.
  bool put(CUdeviceptr to, std::span<const std::byte> words, CUstream stream) const;

 private:
  void convert_general(const tbuf_conversion& step, CUdeviceptr to, CUdeviceptr from,
                       const PlaceTable& place, CUstream stream) const;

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
