// Memory that something else allocated.
#pragma once

#include <cstdint>

#include "backends/cuda/context.h"

namespace tbuf::cuda {

struct CheckedAddress {
  CUdeviceptr for_kernels;  ///< It differs from the given one only for registered host memory.
  bool is_on_host;
};

/// Throws unless the GPU can reach `size` bytes of one allocation from `address`.
CheckedAddress check_device_range(const Context& context, CUdeviceptr address, std::uint64_t size);

/// Keeps a caller's host memory page-locked and mapped. The driver registers a range only once, so
/// pins that lie within an earlier one share it, on whichever GPU.
class HostPin {
 public:
  HostPin(const Context& context, void* host, std::uint64_t size, bool is_writable = true);
  HostPin(const HostPin&) = delete;
  HostPin& operator=(const HostPin&) = delete;
  ~HostPin();

 private:
  CUdeviceptr base_ = 0;  // Of the registration. 0 if the caller had pinned it.
};

}  // namespace tbuf::cuda
