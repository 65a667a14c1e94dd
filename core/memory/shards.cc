#include "core/memory/shards.h"

#include <array>
#include <atomic>

namespace tbuf::detail {
namespace {

struct alignas(shard_alignment) Holder {
  DeviceRef device;
};

/// It travels as a pointer's deleter, and so lives as long as that pointer's copies.
struct References {
  void operator()(DeviceState*) { each = {}; }

  std::array<DeviceRef, shard_count> each;
};

}  // namespace

std::size_t own_shard() {
  static std::atomic<std::size_t> next = 0;
  thread_local const std::size_t own = next++ % shard_count;
  return own;
}

DeviceRef with_sharded_counts(const DeviceRef& device) {
  References references;
  for (DeviceRef& reference : references.each) {
    reference = DeviceRef(std::make_shared<Holder>(Holder{device}), device.get());
  }
  return {device.get(), std::move(references)};
}

const DeviceRef& own_reference(const DeviceRef& device) {
  const auto* references = std::get_deleter<References>(device);
  return references != nullptr ? references->each[own_shard()] : device;
}

}  // namespace tbuf::detail
