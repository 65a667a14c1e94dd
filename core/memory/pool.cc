#include "core/memory/pool.h"

#include <sanitizer/asan_interface.h>

#include <algorithm>
#include <bit>

#include "core/diagnostics/trace.h"
#include "core/memory/native_stream.h"
#include "tbuf/abi/error.h"

// These exist only if the program was built with AddressSanitizer, however this library was.
#pragma weak __asan_poison_memory_region
#pragma weak __asan_unpoison_memory_region

namespace tbuf::detail {
namespace {

/// Has AddressSanitizer report, or allow again, any access to the host's side of a block.
void set_poisoned(const Block& block, bool poisoned) {
  const auto mark = poisoned ? __asan_poison_memory_region : __asan_unpoison_memory_region;
  if (mark != nullptr && block.record.host != nullptr) mark(block.record.host, block.record.size);
}

/// There are four classes to each doubling, at most 2 MiB apart, so little of a block is waste.
std::uint64_t size_class(std::uint64_t size) {
  const auto step = std::clamp<std::uint64_t>(std::bit_floor(size) / 4, 256, 2 << 20);
  return (size + step - 1) & ~(step - 1);
}

}  // namespace

Block::Block(BackendDevice& device, const tbuf_allocation& request)
    : record(device.blank_record(request.size)),
      requested_kind(request.kind),
      device_(device),
      stream_(request.stream) {
  const trace::Slice slice("memory", "allocate", request.name, device, request.size);
  device.call<&tbuf_backend::allocate>(request.name, &request, &record);
  device.complete_record(record);
  auto& counters = device.counters;
  counters.allocations.add(1);
  counters.peak_bytes_allocated.raise_to(counters.bytes_allocated.add(record.size));
}

Block::~Block() {
  const trace::Slice slice("memory", "free", "", device_, record.size);
  set_poisoned(*this, false);
  device_.counters.bytes_allocated.subtract(record.size);
  device_.release<&tbuf_backend::release>(&record, stream_);
}

// Only this device's own streams tell the pool when they close.
bool Pool::keeps(std::uint64_t size, const StreamOrder& order) const {
  return size <= limit_ && !device_.is_lost() &&
         (!order.native || &order.native->device() == &device_);
}

BlockRef Pool::acquire(const char* name, std::uint64_t size, tbuf_memory_kind kind,
                       const StreamOrder& order) {
  const bool is_pooled = keeps(size_class(size), order);
  const std::uint64_t rounded = is_pooled ? size_class(size) : size;
  if (is_pooled) {
    BlockRef block = take({rounded, kind, order.key()});
    // To the backend, the memory of a stream that is a thread is like any other.
    if (!block && !order.native && order.queue != nullptr) block = take({rounded, kind, nullptr});
    if (block) return block;
  }
  try {
    return allocate(name, rounded, kind, order);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::out_of_memory) throw;
    if (const auto release = release_finished_work.load()) release();
    if (const auto trim_all = trim_neighbours.load()) trim_all(device_);
    trim(0);
  }
  return allocate(name, size, kind, order);
}

BlockRef Pool::allocate(const char* name, std::uint64_t size, tbuf_memory_kind kind,
                        const StreamOrder& order) {
  void* const stream = order.native ? order.native->handle() : nullptr;
  return std::make_shared<Block>(
      device_, tbuf_allocation{sizeof(tbuf_allocation), name, size, kind, stream});
}

BlockRef Pool::take(const Shelf& shelf) {
  const std::scoped_lock lock(mutex_);
  const auto found = shelves_.find(shelf);
  if (found == shelves_.end() || found->second.empty()) return nullptr;
  std::deque<Kept>& blocks = found->second;
  if (blocks.back().block->generation != fork_generation()) return nullptr;
  BlockRef block = std::move(blocks.back().block);
  blocks.pop_back();
  bytes_held_ -= shelf.size;
  hits_.add(1);
  set_poisoned(*block, false);
  return block;
}

void Pool::recycle(BlockRef block, const StreamOrder& order) noexcept {
  const tbuf_memory& record = block->record;
  const std::uint64_t size = record.size;
  if (!keeps(size, order) || size != size_class(size) || block->exported ||
      block->generation != fork_generation()) {
    return;
  }
  try {
    // Its last owner may have left dirty cache lines, and an allocation must have none.
    if (record.kind == TBUF_MEMORY_SHARED && (record.flags & TBUF_MEMORY_MIRRORED) == 0) {
      const tbuf_span whole{sizeof whole, &record, 0, size, TBUF_SPAN_SPARSE, "", 0};
      device_.call<&tbuf_backend::sync>(nullptr, &whole, TBUF_TO_DEVICE, nullptr);
    }
    std::vector<Evicted> evicted;
    const std::scoped_lock lock(mutex_);
    evict(limit_ - size, evicted, [](const Shelf&, const Kept& kept) { return ~kept.age; });
    std::deque<Kept>& blocks = shelves_[{size, block->requested_kind, order.key()}];
    if (block.use_count() == 1) set_poisoned(*block, true);
    blocks.push_back({std::move(block), order.native, order.native != nullptr, next_age_++});
    bytes_held_ += size;
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the block is freed instead.
  }
}

/// Takes out the blocks that `rank` puts highest, until at most `keep` bytes are held.
template <class Rank>
void Pool::evict(std::uint64_t keep, std::vector<Evicted>& evicted, Rank rank) {
  if (bytes_held_ <= keep) return;
  std::erase_if(shelves_, [](const auto& shelf) { return shelf.second.empty(); });
  while (bytes_held_ > keep) {
    Shelves::value_type* best = nullptr;
    for (auto& shelf : shelves_) {
      const auto& [key, blocks] = shelf;
      // A stream that is closing frees its own blocks.
      if (blocks.empty() || (blocks.front().has_native && blocks.front().native.expired()))
        continue;
      if (best == nullptr || rank(key, blocks.front()) > rank(best->first, best->second.front())) {
        best = &shelf;
      }
    }
    if (best == nullptr) return;
    Kept& kept = best->second.front();
    Evicted& leaving = evicted.emplace_back(Evicted{kept.native.lock(), nullptr});
    if (kept.has_native && !leaving.native) continue;
    leaving.block = std::move(kept.block);
    best->second.pop_front();
    bytes_held_ -= best->first.size;
  }
}

void Pool::trim(std::uint64_t keep) noexcept {
  std::vector<Evicted> evicted;
  const std::scoped_lock lock(mutex_);
  evict(keep, evicted, [](const Shelf& shelf, const Kept&) { return shelf.size; });
}

void Pool::forget_stream(const void* key) noexcept {
  Shelves closed;
  const std::scoped_lock lock(mutex_);
  for (auto next = shelves_.begin(); next != shelves_.end();) {
    const auto shelf = next++;
    if (shelf->first.stream != key) continue;
    bytes_held_ -= shelf->first.size * shelf->second.size();
    closed.insert(shelves_.extract(shelf));
  }
}

std::uint64_t Pool::bytes_held() const {
  const std::scoped_lock lock(mutex_);
  return bytes_held_;
}

}  // namespace tbuf::detail
