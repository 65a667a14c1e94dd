#pragma once

#include <cstdint>

#include "tbuf/abi/backend.h"

namespace tbuf {

/// Memory as another API or process knows it.
struct MemoryHandle {
  enum class Type : std::int32_t {
    host_pointer = TBUF_HANDLE_HOST_POINTER,  ///< Importing pins it, or gives it a device address.
    dma_buf = TBUF_HANDLE_DMA_BUF,            ///< A file descriptor.
    memfd = TBUF_HANDLE_MEMFD,                ///< A file descriptor.
    native = TBUF_HANDLE_NATIVE,              ///< The vendor's object: an xrt::bo*, a CUdeviceptr.
    opaque_fd = TBUF_HANDLE_OPAQUE_FD,  ///< A file descriptor that only the same driver knows.
  };

  Type type;
  std::uint64_t value;
  std::uint64_t offset = 0;  ///< Where the tensor begins in it.
};

}  // namespace tbuf
