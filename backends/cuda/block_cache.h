#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <functional>
#include <mutex>
#include <vector>

#include "backends/cuda/streams.h"

namespace tbuf::cuda {

/// The most recently freed blocks, so that a loop which allocates the same sizes again never calls
/// the driver. A block that was freed in a stream's order is reused only in that order.
class BlockCache {
 public:
  struct Block {
    CUdeviceptr address;
    std::uint64_t size;
    const StreamState* stream;  ///< Null if no work is left on it.
  };

  /// `free` gives a block back to the driver, and does not throw.
  BlockCache(std::uint64_t byte_limit, std::function<void(const Block&)> free)
      : byte_limit_(byte_limit), free_(std::move(free)) {
    blocks_.reserve(block_limit);
  }

  /// What to allocate, so that sizes within an eighth of each other share blocks. With no cache it
  /// is exact, and a sanitizer sees each byte too many.
  std::uint64_t block_size(std::uint64_t size) const {
    if (size > byte_limit_) return size;
    const std::uint64_t step = std::clamp<std::uint64_t>(std::bit_floor(size) / 8, 256, 2 << 20);
    return std::max(size, (size + step - 1) / step * step);
  }

  /// A block's address, or 0.
  CUdeviceptr take(std::uint64_t size, const StreamState* stream) {
    const std::lock_guard lock(mutex_);
    const auto found = std::find_if(blocks_.rbegin(), blocks_.rend(), [&](const Block& block) {
      return block.size == size && block.stream == stream;
    });
    if (found == blocks_.rend()) return 0;
    const CUdeviceptr address = found->address;
    bytes_ -= size;
    blocks_.erase(std::next(found).base());
    return address;
  }

  void put(const Block& block) {
    if (block.size > byte_limit_) return free_(block);
    std::unique_lock lock(mutex_);
    while (blocks_.size() == block_limit || block.size > byte_limit_ - bytes_) {
      evict(blocks_.begin(), lock);
    }
    blocks_.push_back(block);
    bytes_ += block.size;
  }

  void free_all() {
    free_if([](const Block&) { return true; });
  }

  void free_blocks_of(const StreamState* stream) {
    free_if([stream](const Block& block) { return block.stream == stream; });
  }

 private:
  static constexpr std::size_t block_limit = 256;

  template <class Matches>
  void free_if(Matches matches) {
    std::unique_lock lock(mutex_);
    for (auto found = blocks_.end();
         (found = std::ranges::find_if(blocks_, matches)) != blocks_.end();) {
      evict(found, lock);
    }
  }

  void evict(std::vector<Block>::iterator position, std::unique_lock<std::mutex>& lock) {
    const Block block = *position;
    bytes_ -= block.size;
    blocks_.erase(position);
    // The lock keeps a block's stream from closing. Other frees may wait for the GPU, so drop it.
    if (block.stream != nullptr) return free_(block);
    lock.unlock();
    free_(block);
    lock.lock();
  }

  const std::uint64_t byte_limit_;
  const std::function<void(const Block&)> free_;
  std::mutex mutex_;
  std::vector<Block> blocks_;  // The oldest first.
  std::uint64_t bytes_ = 0;
};

}  // namespace tbuf::cuda
