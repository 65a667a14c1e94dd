#pragma once

#include <array>

#include "backends/cuda/heaps.h"
#include "backends/cuda/module.h"
#include "tbuf/abi/conversion.h"

namespace tbuf::cuda {

/// Device memory for one call's tables. Without a stream it must outlive the call's work.
class Scratch {
 public:
  Scratch(DeviceHeap& heap, const StreamState* stream) : heap_(heap), stream_(stream) {}
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() {
    if (address_ != 0) heap_.release(address_, size_, stream_);
  }

  /// Once.
  CUdeviceptr allocate(std::uint64_t size) {
    size_ = size;
    return address_ = heap_.allocate(size, stream_);
  }

 private:
  DeviceHeap& heap_;
  const StreamState* stream_;
  CUdeviceptr address_ = 0;
  std::uint64_t size_ = 0;
};

/// Queues the backend's kernels. The context must be current.
class Launcher {
 public:
  explicit Launcher(const Context& context);

  void fill(CUdeviceptr to, std::uint64_t size, std::uint8_t value, CUstream stream) const;
  void convert(const tbuf_conversion& step, CUdeviceptr to, CUdeviceptr from, Scratch& scratch,
               CUstream stream) const;

 private:
  void convert_general(const tbuf_conversion& step, CUdeviceptr to, CUdeviceptr from,
                       Scratch& scratch, CUstream stream) const;
  void put(CUdeviceptr to, const void* words, std::uint64_t size, CUstream stream) const;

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
