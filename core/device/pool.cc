#include "core/device/pool.h"

#include <sanitizer/asan_interface.h>

#include <bit>

#include "core/device/device_state.h"
#include "core/device/timeline.h"
#include "core/device/trace.h"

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
  return (size + step - 1) / step * step;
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
  const std::scoped_lock lock(mutex_);
  for (auto size = free_.rbegin(); size != free_.rend(); ++size) {
    for (auto& blocks = size->second; bytes_held_ > keep && !blocks.empty(); blocks.pop_back()) {
      const Block& block = *blocks.back();
      bytes_held_ -= block.record.size;
      unpoison(block.record);
      release(block, nullptr);
    }
  }
}

std::uint64_t Pool::hits() const {
  const std::scoped_lock lock(mutex_);
  return hits_;
}

std::uint64_t Pool::bytes_held() const {
  const std::scoped_lock lock(mutex_);
  return bytes_held_;
}

std::unique_ptr<Pool::Block> Pool::take(Key key) {
  const std::scoped_lock lock(mutex_);
  auto& blocks = free_[key];
  if (blocks.empty()) return nullptr;
  std::unique_ptr<Block> block = std::move(blocks.back());
  blocks.pop_back();
  bytes_held_ -= key.first;
  ++hits_;
  unpoison(block->record);
  return block;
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
    const std::scoped_lock lock(mutex_);
    if (size > limit_ - bytes_held_) return false;
    free_[{size, block->requested_kind}].push_back(std::move(block));
    bytes_held_ += size;
    poison(record);
    return true;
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
