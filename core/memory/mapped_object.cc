#include "core/memory/mapped_object.h"

#include <atomic>
#include <mutex>
#include <set>
#include <utility>

#include "core/base/fork.h"
#include "core/memory/memory.h"

namespace tbuf::detail {
namespace {

struct Mappings {
  /// Returns the last mapping that begins at or before `host`, and how far before.
  std::pair<const MappedObject*, std::uint64_t> before(const void* host) const {
    const auto address = reinterpret_cast<std::uintptr_t>(host);
    const auto next = by_begin.lower_bound({address + 1, nullptr});
    if (next == by_begin.begin()) return {};
    return {std::prev(next)->second, address - std::prev(next)->first};
  }

  ForkSafeMutex mutex;
  std::set<std::pair<std::uintptr_t, const MappedObject*>> by_begin;
};

// It is never destroyed, so that static buffers may outlive main.
Mappings& mappings() {
  static Mappings& all = *new Mappings;
  return all;
}

/// Most programs map no object, and they take no lock.
std::atomic<std::size_t> mapping_count{0};

}  // namespace

MappedObject::MappedObject(Memory& memory, const tbuf_identity& identity)
    : memory_(memory), identity_(identity) {
  const std::scoped_lock lock(mappings().mutex);
  for (const void* const begin : {memory.record().host, memory.record().unguarded}) {
    if (begin != nullptr)
      mappings().by_begin.emplace(reinterpret_cast<std::uintptr_t>(begin), this);
  }
  ++mapping_count;
}

MappedObject::~MappedObject() {
  const std::scoped_lock lock(mappings().mutex);
  for (const void* const begin : {memory_.record().host, memory_.record().unguarded}) {
    mappings().by_begin.erase({reinterpret_cast<std::uintptr_t>(begin), this});
  }
  --mapping_count;
}

std::optional<tbuf_identity> MappedObject::at(const void* host) {
  if (mapping_count.load(std::memory_order_relaxed) == 0) return std::nullopt;
  const std::scoped_lock lock(mappings().mutex);
  const auto [mapping, offset] = mappings().before(host);
  if (mapping == nullptr || offset >= mapping->memory_.record().size ||
      mapping->identity_.object == 0) {
    return std::nullopt;
  }
  tbuf_identity identity = mapping->identity_;
  identity.offset += offset;
  return identity;
}

MappedObject::Guarded MappedObject::guarded_at(const void* host, std::uint64_t size) {
  if (mapping_count.load(std::memory_order_relaxed) == 0) return {};
  const std::scoped_lock lock(mappings().mutex);
  const auto [mapping, offset] = mappings().before(host);
  if (mapping == nullptr) return {};
  const tbuf_memory& record = mapping->memory_.record();
  if (record.unguarded == nullptr || offset >= record.size || size > record.size - offset)
    return {};
  return {mapping->memory_.weak_from_this().lock(), offset};
}

void* MappedObject::unguarded(const void* host, std::uint64_t size) {
  const auto [memory, offset] = guarded_at(host, size);
  if (!memory || !memory->is_plain()) return const_cast<void*>(host);
  return static_cast<std::byte*>(memory->record().unguarded) + offset;
}

}  // namespace tbuf::detail
