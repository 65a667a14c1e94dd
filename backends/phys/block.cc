#include "backends/phys/block.h"

#include <cstring>

#include "backends/phys/cache.h"
#include "backends/phys/uncached.h"

namespace tbuf::phys {

std::uint64_t Block::sync_granularity() const { return cached_ ? cache::granule() : 1; }

void Block::flush(const Rows& rows) {
  if (cached_) {
    cache::clean(data(), rows);
  } else {
    cache::fence();
  }
}

void Block::invalidate(const Rows& rows) {
  if (cached_) {
    cache::clean_and_invalidate(data(), rows);
  } else {
    cache::fence();
  }
}

void Block::prepare_write(const Rows& rows) {
  if (!cached_) return;
  rows.for_each_split_line(reinterpret_cast<std::uintptr_t>(data()), cache::granule(),
                           [this](std::uint64_t offset) { invalidate({offset, 1}); });
}

void Block::read(const Rows& from, void* to, const std::uint64_t* host_strides) {
  invalidate(from);
  from.for_each(host_strides, [&](std::uint64_t offset, std::uint64_t host_offset) {
    std::byte* const row = static_cast<std::byte*>(to) + host_offset;
    if (cached_) {
      std::memcpy(row, data() + offset, from.row_size());
    } else {
      uncached::read(row, data() + offset, from.row_size());
    }
  });
}

void Block::write(const Rows& to, const void* from, const std::uint64_t* host_strides) {
  prepare_write(to);
  to.for_each(host_strides, [&](std::uint64_t offset, std::uint64_t host_offset) {
    const std::byte* const row = static_cast<const std::byte*>(from) + host_offset;
    if (cached_) {
      std::memcpy(data() + offset, row, to.row_size());
    } else {
      uncached::write(data() + offset, row, to.row_size());
    }
  });
  finish_write(to);
}

void Block::fill(const Rows& to, std::uint8_t value) {
  prepare_write(to);
  to.for_each_stretch(1, [&](std::uint64_t offset, std::uint64_t size) {
    if (cached_) {
      std::memset(data() + offset, value, size);
    } else {
      uncached::fill(data() + offset, value, size);
    }
  });
  finish_write(to);
}

}  // namespace tbuf::phys
