#include "core/convert/plan/box.h"

#include <algorithm>
#include <cstdlib>

namespace tbuf::convert {

PerAxis<int> Box::order(Side side) const {
  // A stride of 0 goes last.
  const auto distance = [&](int axis) {
    return static_cast<std::uint64_t>(std::abs(axes_[axis].stride.*side)) - 1;
  };
  PerAxis<int> order{};
  for (int axis = 0; axis < rank_; ++axis) {
    int at = axis;
    for (; at > 0 && distance(axis) < distance(order[at - 1]); --at) order[at] = order[at - 1];
    order[at] = axis;
  }
  return order;
}

void Box::simplify(Side side) {
  if (rank_ <= 1) return;
  const PerAxis<int> sorted = order(side);
  const Box given = *this;
  axes_[0] = given[sorted[0]];
  rank_ = 1;
  for (int next = 1; next < given.rank(); ++next) {
    const Axis& axis = given[sorted[next]];
    Axis& last = axes_[rank_ - 1];
    if (axis.stride == last.stride * last.size) {
      last.size *= axis.size;
    } else {
      add(axis);
    }
  }
}

void place_step(tbuf_conversion& step, const Place& start, Box box) {
  box.simplify();
  step.from.offset = start.from;
  step.to.offset = start.to;
  step.dequantize.index.offset = start.dequantize;
  step.normalize.index.offset = start.normalize;
  step.quantize.index.offset = start.quantize;
  step.rank = std::max(box.rank(), 1);
  for (int axis = 0; axis < step.rank; ++axis) {
    const auto [size, stride] = box.take(box.rank() - 1);
    step.sizes[axis] = size;
    step.from.strides[axis] = stride.from;
    step.to.strides[axis] = stride.to;
    step.dequantize.index.strides[axis] = stride.dequantize;
    step.normalize.index.strides[axis] = stride.normalize;
    step.quantize.index.strides[axis] = stride.quantize;
  }
}

}  // namespace tbuf::convert
