#include "core/memory/pool.h"

#include <sanitizer/asan_interface.h>

#include <algorithm>
#include <bit>

#include "core/diagnostics/trace.h"
#include "core/memory/device_state.h"
#include "core/stream/dependency_tracker.h"

namespace tbuf::detail {
namespace {

/// Under AddressSanitizer, touching a block's host side while the pool holds it is reported.
void poison(const tbuf_memory& record) {
  if (record.host != nullptr) ASAN_POISON_MEMORY_REGION(record.host, record.size);
}

void unpoison(const tbuf_memory& record) {
  if (record.host != nullptr) ASAN_UNPOISON_MEMORY_REGION(record.host, record.size);
}

}  // namespace

std::uint64_t Pool::size_class(std::uint64_t size) {
  const std::uint64_t step = std::max<std::uint64_t>(std::bit_floor(size) / 4, 256);
  return (size + step - 1) & ~(step - 1);
}

std::unique_ptr<Pool::Block> Pool::acquire(tbuf_allocation request) {
  const std::uint64_t exact_size = request.size;
  if (request.stream == nullptr && size_class(exact_size) <= limit_ && !device_.is_lost()) {
    request.size = size_class(exact_size);
    if (auto block = take({request.size, request.kind})) return block;
  }
  try {
    return allocate(request);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::out_of_memory) throw;
    const std::uint64_t before = device_.counters.bytes_allocated.get();
    timeline::collect();
    trim(0);
    if (device_.counters.bytes_allocated.get() >= before && request.size == exact_size) throw;
  }
  request.size = exact_size;
  return allocate(request);
}

void Pool::recycle(std::unique_ptr<Block> block, void* stream) noexcept {
  if (stream != nullptr || !is_enabled() || !hold(block)) release(*block, stream);
}

void Pool::trim(std::uint64_t keep) noexcept {
  std::array<std::unique_lock<std::mutex>, shard_count> locks;
  std::uint64_t held = 0;
  for (std::size_t i = 0; i < shard_count; ++i) {
    locks[i] = std::unique_lock(shards_[i].mutex);
    held += shards_[i].bytes_held;
  }
  while (held > keep) {
    Shard& shard = *std::ranges::max_element(shards_, {}, [](const Shard& each) {
      return each.free.empty() ? 0 : each.free.rbegin()->first.first;
    });
    const auto largest = std::prev(shard.free.end());
    auto& blocks = largest->second;
    for (; held > keep && !blocks.empty(); blocks.pop_back()) {
      const Block& block = *blocks.back();
      held -= block.record.size;
      shard.bytes_held -= block.record.size;
      unpoison(block.record);
      release(block, nullptr);
    }
    if (blocks.empty()) shard.free.erase(largest);
  }
}

std::uint64_t Pool::sum(std::uint64_t Shard::* count) const {
  std::uint64_t total = 0;
  for (const Shard& shard : shards_) {
    const std::scoped_lock lock(shard.mutex);
    total += shard.*count;
  }
  return total;
}

std::unique_ptr<Pool::Block> Pool::Shard::take(Key key) {
  const std::scoped_lock lock(mutex);
  const auto found = free.find(key);
  if (found == free.end() || found->second.empty()) return nullptr;
  std::unique_ptr<Block> block = std::move(found->second.back());
  found->second.pop_back();
  bytes_held -= key.first;
  ++hits;
  unpoison(block->record);
  return block;
}

bool Pool::Shard::hold(std::unique_ptr<Block>& block, std::uint64_t grant) {
  const tbuf_memory& record = block->record;
  const std::scoped_lock lock(mutex);
  allowance += grant;
  if (record.size > allowance - bytes_held) return false;
  free[{record.size, block->requested_kind}].push_back(std::move(block));
  bytes_held += record.size;
  poison(record);
  return true;
}

std::uint64_t Pool::Shard::give_back() {
  const std::scoped_lock lock(mutex);
  return std::exchange(allowance, bytes_held) - bytes_held;
}

std::unique_ptr<Pool::Block> Pool::take(Key key) {
  const std::size_t own = own_shard();
  for (std::size_t i = 0; i < shard_count; ++i) {
    if (auto block = shards_[(own + i) % shard_count].take(key)) return block;
  }
  return nullptr;
}

bool Pool::hold(std::unique_ptr<Block>& block) noexcept {
  const tbuf_memory& record = block->record;
  const std::uint64_t size = record.size;
  if (size != size_class(size) || size > limit_ || block->exported) return false;
  try {
    // Its last owner may have left dirty cache lines, and an allocation must have none.
    if (record.kind == TBUF_MEMORY_SHARED && (record.flags & TBUF_MEMORY_MIRRORED) == 0) {
      const tbuf_span whole{sizeof whole, &record, 0, size, TBUF_SPAN_SPARSE, "", 0};
      device_.call<&tbuf_backend::sync>(nullptr, &whole, TBUF_TO_DEVICE, nullptr);
    }
    Shard& own = shards_[own_shard()];
    if (own.hold(block, 0)) return true;
    const std::scoped_lock lock(granting_);
    for (Shard& shard : shards_) {
      if (size > limit_ - granted_) granted_ -= shard.give_back();
    }
    if (size > limit_ - granted_) return false;
    granted_ += size;
    return own.hold(block, size);
  } catch (const std::exception&) {
    return false;
  }
}

std::unique_ptr<Pool::Block> Pool::allocate(const tbuf_allocation& request) {
  const trace::Slice slice("memory", "allocate", request.name, device_, request.size);
  auto block = std::make_unique<Block>();
  block->record = {sizeof(tbuf_memory), device_.handle(), request.size};
  block->requested_kind = request.kind;
  device_.call<&tbuf_backend::allocate>(request.name, &request, &block->record);
  auto& counters = device_.counters;
  counters.allocations.add(1);
  counters.peak_bytes_allocated.raise_to(counters.bytes_allocated.add(block->record.size));
  return block;
}

void Pool::release(const Block& block, void* stream) noexcept {
  const trace::Slice slice("memory", "free", "", device_, block.record.size);
  device_.counters.bytes_allocated.subtract(block.record.size);
  device_.backend().release(device_.handle(), &block.record, stream);
}

}  // namespace tbuf::detail
