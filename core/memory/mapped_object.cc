#include "core/memory/mapped_object.h"

#include <atomic>
#include <mutex>
#include <set>
#include <utility>

#include "core/base/fork.h"

namespace tbuf::detail {
namespace {

struct Mappings {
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

MappedObject::MappedObject(const void* host, std::uint64_t size, const tbuf_identity& identity)
    : begin_(reinterpret_cast<std::uintptr_t>(host)), size_(size), identity_(identity) {
  const std::scoped_lock lock(mappings().mutex);
  mappings().by_begin.emplace(begin_, this);
  ++mapping_count;
}

MappedObject::~MappedObject() {
  const std::scoped_lock lock(mappings().mutex);
  mappings().by_begin.erase({begin_, this});
  --mapping_count;
}

std::optional<tbuf_identity> MappedObject::at(const void* host) {
  if (mapping_count.load(std::memory_order_relaxed) == 0) return std::nullopt;
  const auto address = reinterpret_cast<std::uintptr_t>(host);
  const std::scoped_lock lock(mappings().mutex);
  const auto next = mappings().by_begin.lower_bound({address + 1, nullptr});
  if (next == mappings().by_begin.begin()) return std::nullopt;
  const MappedObject& mapping = *std::prev(next)->second;
  if (address - mapping.begin_ >= mapping.size_) return std::nullopt;
  tbuf_identity identity = mapping.identity_;
  identity.offset += address - mapping.begin_;
  return identity;
}

}  // namespace tbuf::detail
