#pragma once

#include <cstddef>

namespace tbuf {

/// Calls of operator new on this thread so far. Linking this replaces that operator.
std::size_t allocations_so_far();

template <class Body>
std::size_t allocations_in(Body body) {
  const std::size_t before = allocations_so_far();
  body();
  return allocations_so_far() - before;
}

}  // namespace tbuf
