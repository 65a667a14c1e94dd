#include "core/convert/workspace.h"

#include <pthread.h>

#include <atomic>
#include <cstdint>
#include <new>

namespace tbuf::convert {
namespace {

constexpr int shelf_bits = 6;
constexpr std::size_t shelf_count = 1 << shelf_bits;

/// It holds one idle workspace or none, on a cache line of its own.
struct alignas(cache_line) Shelf {
  std::atomic<Workspace*> idle{nullptr};
};

constinit std::array<Shelf, shelf_count> shelves;

/// Each thread starts at a shelf of its own, and so mostly gets back what its cache still holds.
std::size_t first_shelf() {
  constexpr std::uint64_t golden_ratio = 0x9E3779B97F4A7C15;
  return std::uint64_t{pthread_self()} * golden_ratio >> (64 - shelf_bits);
}

}  // namespace

Workspace::Lease Workspace::borrow() noexcept {
  for (std::size_t i = 0, first = first_shelf(); i < shelf_count; ++i) {
    std::atomic<Workspace*>& idle = shelves[(first + i) % shelf_count].idle;
    if (idle.load(std::memory_order_relaxed) == nullptr) continue;
    if (Workspace* found = idle.exchange(nullptr, std::memory_order_acquire)) return Lease(found);
  }
  return Lease(new (std::nothrow) Workspace);
}

void Workspace::GiveBack::operator()(Workspace* workspace) const noexcept {
  for (std::size_t i = 0, first = first_shelf(); i < shelf_count; ++i) {
    Workspace* none = nullptr;
    if (shelves[(first + i) % shelf_count].idle.compare_exchange_strong(
            none, workspace, std::memory_order_release, std::memory_order_relaxed))
      return;
  }
  delete workspace;
}

}  // namespace tbuf::convert
