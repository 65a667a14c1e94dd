#pragma once

#include <cstdlib>
#include <memory>

#include "backends/vulkan/heap.h"
#include "tbuf/abi/backend.h"

namespace tbuf::vulkan {

/// What `tbuf_memory::state` points to.
struct Block {
  static const Block& of(const tbuf_memory& memory) { return *static_cast<Block*>(memory.state); }

  BufferRef buffer;
  BufferRef mirror;  ///< The host's side of shared memory on a discrete GPU.
  /// Host memory is this, and has no buffer, where Vulkan's own would be uncached or need syncs.
  std::unique_ptr<void, decltype(&std::free)> ordinary{nullptr, std::free};
};

inline Slice slice_of(const tbuf_span& span) {
  return {Block::of(*span.memory).buffer.get(), span.memory->native_offset + span.offset,
          span.size};
}

}  // namespace tbuf::vulkan
