#pragma once

#include <cstddef>
#include <iosfwd>

#include "tbuf/buffer/tensor_buffer.h"

namespace tbuf {

/// Writes `count` stored values from element `first`, in row-major order, with a space between
/// them and `per_line` to a line. A float has the fewest digits that give it back.
void print_elements(std::ostream& out, TensorBuffer& buffer, std::size_t first, std::size_t count,
                    std::size_t per_line);

}  // namespace tbuf
