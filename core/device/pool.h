#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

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

  std::uint64_t hits() const;
  std::uint64_t bytes_held() const;

 private:
  using Key = std::pair<std::uint64_t, tbuf_memory_kind>;

  std::unique_ptr<Block> take(Key key);
  bool hold(std::unique_ptr<Block>& block) noexcept;
  std::unique_ptr<Block> allocate(const tbuf_allocation& request);
  void release(const Block& block, void* stream) noexcept;

  DeviceState& device_;
  const std::uint64_t limit_;
  mutable std::mutex mutex_;
  std::map<Key, std::vector<std::unique_ptr<Block>>> free_;
  std::uint64_t bytes_held_ = 0;
  std::uint64_t hits_ = 0;
};

}  // namespace tbuf::detail
