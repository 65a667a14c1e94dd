#pragma once

#include <array>
#include <cstddef>
#include <list>
#include <mutex>

#include "backends/cuda/launcher.h"
#include "backends/cuda/slot_loads.h"

namespace tbuf::cuda {

/// Moves bytes between the GPU and any host memory. Pinned memory goes by DMA alone. Pageable
/// memory goes through rings of pinned slots, where the CPU packs rows into one slot while DMA
/// drains the last. One core copies far slower than the bus, so a large transfer is split among
/// threads. Small uploads follow each other in one slot.
///
/// Every call needs the context to be current.
class HostTransfers {
 public:
  HostTransfers(const Context& context, const Launcher& launcher)
      : context_(context), launcher_(launcher), max_pitch_(context.gpu().max_pitch()) {}
  HostTransfers(const HostTransfers&) = delete;
  HostTransfers& operator=(const HostTransfers&) = delete;
  ~HostTransfers();

  /// Pageable memory has been read when this returns, though the GPU may not have it yet.
  void upload(const HostTransfer& transfer, CUstream stream);
  /// Pageable memory has been written when this returns, so that waits for the stream.
  void download(const HostTransfer& transfer, CUstream stream);
  /// Queues either for host memory that is known to be pinned.
  void queue_pinned(const HostTransfer& transfer, tbuf_direction direction, CUstream stream) const;

 private:
  static constexpr std::uint64_t slot_size = 1 << 20;
  static constexpr unsigned slot_count = 4;

  struct Ring {
    std::byte* slots = nullptr;
    std::array<CUevent, slot_count> drained{};  // Complete when DMA is done with the slot.
    unsigned open = 0;                          // Uploads go into this slot,
    std::uint64_t filled = 0;                   // after so many bytes.
    CUstream last_stream = nullptr;

    void create();
    void destroy() noexcept;
    bool is_idle() const;
    /// Returns room for an upload, and waits only if that takes a slot which DMA has yet to drain.
    std::byte* take(std::uint64_t size);
    std::byte* slot(std::uint64_t turn) const { return slots + turn % slot_count * slot_size; }
  };

  /// The loads from `first` up to `end`, which one thread moves through one ring.
  struct Share {
    const SlotLoads& loads;
    std::uint64_t first;
    std::uint64_t end;
  };

  void queue_slot(const HostTransfer& load, std::byte* slot, tbuf_direction direction,
                  CUstream stream) const;
  void upload_share(Ring& ring, const Share& share, CUstream stream) const;
  void download_share(Ring& ring, const Share& share, CUstream stream) const;
  template <class Move>
  void in_shares(const HostTransfer& transfer, CUstream stream, Move move);
  std::list<Ring> lease(CUstream stream);

  const Context& context_;
  const Launcher& launcher_;
  const std::uint64_t max_pitch_;
  std::mutex mutex_;
  std::list<Ring> rings_;  // Those that no call is using.
};

}  // namespace tbuf::cuda
