#pragma once

#include <memory>

#include "core/base/fork.h"
#include "core/runner/scratch.h"

namespace tbuf::detail {

/// Memory in which several tensors lie at fixed offsets, as tbuf_block describes. Each batch item
/// has its own stretch of `size` bytes. Thread-safe.
class ArgumentBlock {
 public:
  ArgumentBlock(std::uint64_t size, Home home);

  std::uint64_t size() const { return size_; }

  /// Returns the place of a tensor whose batch items each begin `offset` bytes into their stretch.
  /// A larger batch than any before moves the block, and earlier results keep the old memory.
  Placement room_for(const TensorDesc& desc, std::uint64_t offset);

 private:
  const std::uint64_t size_;
  const Home home_;
  ForkSafeMutex mutex_;
  MemoryRef memory_;
};

/// One tensor's part of a block.
struct BlockSlot {
  std::shared_ptr<ArgumentBlock> block;  ///< Null if the tensor may lie anywhere.
  std::uint64_t offset = 0;

  explicit operator bool() const { return block != nullptr; }
  Placement room_for(const TensorDesc& desc) const { return block->room_for(desc, offset); }
};

}  // namespace tbuf::detail
