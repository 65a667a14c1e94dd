// Cache maintenance by the processor's own instructions.
#pragma once

#include <cstddef>
#include <cstdint>

#include "backends/regions/rows.h"

namespace tbuf::phys::cache {

/// Throws where user space has no such instructions.
void require_maintenance();

/// The most that the cache writes back at once: a line of its outermost level.
std::uint64_t granule();

/// Completes every earlier access, uncached and non-temporal ones too, before any later one.
void fence();

/// Writes the dirty lines of the rows to memory. Their offsets count from `base`.
void clean(const std::byte* base, const regions::Rows& rows);

/// Also drops the lines. Nothing that the host wrote is lost.
void clean_and_invalidate(const std::byte* base, const regions::Rows& rows);

/// Visits the start of each line that the range touches. `line` is a power of two.
template <class Visit>
void for_each_line(std::uintptr_t first, std::uint64_t size, std::uint64_t line, Visit visit) {
  for (std::uintptr_t at = first & ~(line - 1); at < first + size; at += line) visit(at);
}

}  // namespace tbuf::phys::cache
