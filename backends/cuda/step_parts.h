#pragma once

#include <algorithm>

#include "tbuf/convert/arithmetic.h"

namespace tbuf::cuda {

/// Calls `visit(part)` for boxes of at most `limit` elements that make up the step between them.
template <class Visit>
void each_part(const tbuf_conversion& step, std::int64_t limit, const Visit& visit) {
  const std::int64_t count = convert::element_count(step);
  if (count <= limit) return visit(step);
  int axis = 0;
  while (step.sizes[axis] == 1) ++axis;
  const std::int64_t size = step.sizes[axis];
  const std::int64_t each = std::max<std::int64_t>(limit / (count / size), 1);
  for (std::int64_t first = 0; first < size; first += each) {
    tbuf_conversion part = step;
    part.sizes[axis] = std::min(each, size - first);
    for (tbuf_mapping* mapping : {&part.from, &part.to, &part.dequantize.index,
                                  &part.normalize.index, &part.quantize.index}) {
      mapping->offset += first * mapping->strides[axis];
    }
    each_part(part, limit, visit);
  }
}

}  // namespace tbuf::cuda
