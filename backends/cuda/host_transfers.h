#pragma once

#include <array>
#include <cstddef>
#include <list>
#include <mutex>

#include "backends/cuda/context.h"

namespace tbuf::cuda {

/// Moves bytes between the GPU and any host memory. Pinned memory goes by DMA alone. Pageable
/// memory goes through rings of pinned slots, where the CPU fills one slot while DMA drains the
/// last. One core copies far slower than the bus, so a large transfer is split among threads.
///
/// Both calls need the context to be current.
class HostTransfers {
 public:
  explicit HostTransfers(const Context& context) : context_(context) {}
  HostTransfers(const HostTransfers&) = delete;
  HostTransfers& operator=(const HostTransfers&) = delete;
  ~HostTransfers();

  /// Pageable memory has been read when this returns, though the GPU may not have it yet.
  void upload(CUdeviceptr to, const void* from, std::uint64_t size, CUstream stream);
  /// Pageable memory has been written when this returns, so that waits for the stream.
  void download(void* to, CUdeviceptr from, std::uint64_t size, CUstream stream);

 private:
  static constexpr std::uint64_t slot_size = 1 << 20;
  static constexpr unsigned slot_count = 4;

  struct Ring {
    std::byte* slots = nullptr;
    std::array<CUevent, slot_count> drained{};  // Complete when DMA is done with the slot.
    unsigned next = 0;
    CUstream last_stream = nullptr;

    void create();
    void destroy() noexcept;
    bool is_idle() const;
    void upload(CUdeviceptr to, const std::byte* from, std::uint64_t size, CUstream stream);
    void download(std::byte* to, CUdeviceptr from, std::uint64_t size, CUstream stream);
  };

  template <class Move>
  void in_parts(std::uint64_t size, CUstream stream, Move move);
  std::list<Ring> lease(CUstream stream);

  const Context& context_;
  std::mutex mutex_;
  std::list<Ring> rings_;  // Those that no call is using.
};

}  // namespace tbuf::cuda
