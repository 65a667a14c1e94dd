// Keeps threads that create buffers on one device off each other's cache lines.
#pragma once

#include <cstddef>

#include "core/memory/internals.h"

namespace tbuf::detail {

inline constexpr std::size_t shard_count = 8;
/// Processors fetch lines in pairs.
inline constexpr std::size_t shard_alignment = 128;

/// The calling thread's. Threads take them in turn, so several may share one.
std::size_t own_shard();

/// The same device, carrying a reference count for each shard.
DeviceRef with_sharded_counts(const DeviceRef& device);

/// The calling thread's reference, which is cheap to copy. `device` itself if it carries none.
const DeviceRef& own_reference(const DeviceRef& device);

}  // namespace tbuf::detail
