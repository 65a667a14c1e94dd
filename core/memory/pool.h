#pragma once

#include <atomic>
#include <deque>
#include <map>
#include <memory>
#include <vector>

#include "core/base/fork.h"
#include "core/plugin/backend_device.h"

namespace tbuf::detail {

class NativeStream;

/// The stream in whose order some memory is allocated and freed, if there is one.
struct StreamOrder {
  std::shared_ptr<NativeStream> native{};  ///< It is a vendor's stream,
  const void* queue = nullptr;             ///< or else this stands for one that is a thread.

  const void* key() const { return native ? native.get() : queue; }
};

/// One allocation of a backend, which goes back there when this is destroyed.
class Block {
 public:
  Block(BackendDevice& device, const tbuf_allocation& request);
  Block(const Block&) = delete;
  Block& operator=(const Block&) = delete;
  ~Block();

  tbuf_memory record;
  const tbuf_memory_kind requested_kind;
  /// A forked child may share its parent's blocks, and so never reuses them.
  const unsigned generation = fork_generation();
  /// A descriptor keeps its bytes in use after it is freed, so it is never handed out again.
  std::atomic<bool> exported{false};

 private:
  BackendDevice& device_;
  void* const stream_;
};

using BlockRef = std::shared_ptr<Block>;

/// The one cache of freed memory, through which all of a device's allocations go. It keeps the most
/// recently freed blocks, up to a limit in bytes. A block that was freed in a stream's order is
/// reused only in that order. Thread-safe.
class Pool {
 public:
  Pool(BackendDevice& device, std::uint64_t limit) : device_(device), limit_(limit) {}
  Pool(const Pool&) = delete;
  Pool& operator=(const Pool&) = delete;
  ~Pool() { trim(0); }

  /// When memory runs out, this gives up what pools and finished work hold, and tries once more.
  BlockRef acquire(const char* name, std::uint64_t size, tbuf_memory_kind kind,
                   const StreamOrder& order);

  /// Keeps the block if it can. Nothing may still use it, except the work of `order`'s stream.
  void recycle(BlockRef block, const StreamOrder& order) noexcept;

  /// Frees the largest blocks, until at most `keep` bytes are held.
  void trim(std::uint64_t keep) noexcept;

  /// Frees the blocks of a stream that is closing.
  void forget_stream(const void* key) noexcept;

  std::uint64_t hits() const { return hits_.get(); }
  std::uint64_t bytes_held() const;

  /// The stream engine sets this, to have finished work let go of its memory without delay.
  static inline std::atomic<void (*)() noexcept> release_finished_work{nullptr};
  /// The list of open devices sets this, to empty the pools that draw on the same memory as one.
  static inline std::atomic<void (*)(const BackendDevice&)> trim_neighbours{nullptr};

 private:
  /// Blocks of one shelf can stand in for each other.
  struct Shelf {
    std::uint64_t size;
    tbuf_memory_kind kind;
    const void* stream;

    friend auto operator<=>(const Shelf&, const Shelf&) = default;
  };

  struct Kept {
    BlockRef block;
    std::weak_ptr<NativeStream> native;  ///< Freeing the block takes this stream, if it had one.
    bool has_native;
    std::uint64_t age;
  };

  /// A block on its way out, which is freed once the lock is gone and before its stream closes.
  struct Evicted {
    std::shared_ptr<NativeStream> native;
    BlockRef block;
  };

  using Shelves = std::map<Shelf, std::deque<Kept>>;

  bool keeps(std::uint64_t size, const StreamOrder& order) const;
  BlockRef take(const Shelf& shelf);
  BlockRef allocate(const char* name, std::uint64_t size, tbuf_memory_kind kind,
                    const StreamOrder& order);
  template <class Rank>
  void evict(std::uint64_t keep, std::vector<Evicted>& evicted, Rank rank);

  BackendDevice& device_;
  const std::uint64_t limit_;
  Counter hits_;
  mutable ForkSafeMutex mutex_;
  Shelves shelves_;  // On each, the oldest block comes first.
  std::uint64_t bytes_held_ = 0;
  std::uint64_t next_age_ = 0;
};

}  // namespace tbuf::detail
