#include "backends/phys/block.h"

#include <cstring>

#include "backends/phys/cache.h"
#include "backends/phys/uncached.h"

namespace tbuf::phys {

void Block::flush(Range range) {
  if (cached_) {
    cache::clean(data() + range.offset, range.size);
  } else {
    cache::fence();
  }
}

void Block::invalidate(Range range) {
  if (cached_) {
    cache::clean_and_invalidate(data() + range.offset, range.size);
  } else {
    cache::fence();
  }
}

void Block::prepare_write(Range range) {
  const auto splits_a_line = [this](std::uint64_t offset) {
    return reinterpret_cast<std::uintptr_t>(data() + offset) % cache::granule() != 0;
  };
  if (!cached_) return;
  if (splits_a_line(range.offset)) invalidate({range.offset, 1});
  if (splits_a_line(range.end())) invalidate({range.end() - 1, 1});
}

void Block::read(Range from, void* to) {
  invalidate(from);
  if (cached_) {
    std::memcpy(to, data() + from.offset, from.size);
  } else {
    uncached::read(to, data() + from.offset, from.size);
  }
}

void Block::write(Range to, const void* from) {
  prepare_write(to);
  if (cached_) {
    std::memcpy(data() + to.offset, from, to.size);
  } else {
    uncached::write(data() + to.offset, from, to.size);
  }
  flush(to);
}

void Block::fill(Range to, std::uint8_t value) {
  prepare_write(to);
  if (cached_) {
    std::memset(data() + to.offset, value, to.size);
  } else {
    uncached::fill(data() + to.offset, value, to.size);
  }
  flush(to);
}

}  // namespace tbuf::phys
