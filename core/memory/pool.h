#pragma once

#include <array>
#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "core/memory/shards.h"
#include "tbuf/abi/backend.h"

namespace tbuf::detail {

class DeviceState;

/// Where a device's allocations come from. It keeps up to `limit` bytes of freed blocks by size
/// class; with a limit of 0, each goes straight to the backend and back. Thread-safe.
class Pool {
 public:
  struct Block {
    tbuf_memory record;
    tbuf_memory_kind requested_kind;
    /// A descriptor keeps its bytes in use after it is freed, so it is never handed out again.
    std::atomic<bool> exported{false};
  };

  Pool(DeviceState& device, std::uint64_t limit) : device_(device), limit_(limit) {}
  ~Pool() { trim(0); }

  /// The next of four sizes in each doubling, so at most a fifth of a block is waste.
  static std::uint64_t size_class(std::uint64_t size);

  bool is_enabled() const { return limit_ > 0; }

  /// When memory runs out, gives up what it and finished work hold, and tries once more. A block
  /// for a vendor's stream comes from the backend, which can free it in that stream's order.
  std::unique_ptr<Block> acquire(tbuf_allocation request);

  /// Nothing may still use the block, except work on the `stream` that it was acquired for.
  void recycle(std::unique_ptr<Block> block, void* stream) noexcept;

  /// Frees the largest blocks, until at most `keep` bytes are held.
  void trim(std::uint64_t keep) noexcept;

  std::uint64_t hits() const { return sum(&Shard::hits); }
  std::uint64_t bytes_held() const { return sum(&Shard::bytes_held); }

 private:
  using Key = std::pair<std::uint64_t, tbuf_memory_kind>;

  /// The blocks that some threads freed. Others look here only when their own has none.
  struct alignas(shard_alignment) Shard {
    std::unique_ptr<Block> take(Key key);
    /// False if its allowance, once raised by `grant`, has no room.
    bool hold(std::unique_ptr<Block>& block, std::uint64_t grant);
    /// Gives up the allowance that it does not use, and returns how much that was.
    std::uint64_t give_back();

    mutable std::mutex mutex;
    std::map<Key, std::vector<std::unique_ptr<Block>>> free;
    std::uint64_t bytes_held = 0;
    std::uint64_t allowance = 0;  ///< Its part of the limit.
    std::uint64_t hits = 0;
  };

  std::uint64_t sum(std::uint64_t Shard::* count) const;
  std::unique_ptr<Block> take(Key key);
  bool hold(std::unique_ptr<Block>& block) noexcept;
  std::unique_ptr<Block> allocate(const tbuf_allocation& request);
  void release(const Block& block, void* stream) noexcept;

  DeviceState& device_;
  const std::uint64_t limit_;
  std::mutex granting_;        // Taken before a shard's lock.
  std::uint64_t granted_ = 0;  // The sum of the allowances.
  std::array<Shard, shard_count> shards_;
};

}  // namespace tbuf::detail
