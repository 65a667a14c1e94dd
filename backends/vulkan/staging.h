#pragma once

#include <deque>

#include "backends/vulkan/heap.h"
#include "backends/vulkan/queue.h"

namespace tbuf::vulkan {

/// The mapped memory through which the GPU reaches ordinary host memory: a ring of chunks, which
/// grows while the GPU is behind. Not thread-safe.
class Staging {
 public:
  /// A chunk stays in the cache, and one fills while the GPU empties another.
  static constexpr VkDeviceSize chunk_size = 2 << 20;

  Staging(Heap& heap, Queue& queue) : heap_(heap), queue_(queue) {}

  /// Gives at most a chunk, and waits for the GPU if the ring is full.
  Slice take(VkDeviceSize size);

  /// Keeps what `take` gave last until that batch is complete.
  void keep_until(Ticket ticket) { chunks_.back().busy_until = ticket; }

 private:
  struct Chunk {
    BufferRef buffer;
    Ticket busy_until = 0;
  };

  void advance();

  Heap& heap_;
  Queue& queue_;
  std::deque<Chunk> chunks_;  // The last is being filled.
  VkDeviceSize used_ = chunk_size;
};

}  // namespace tbuf::vulkan
