#include "core/convert/plan/box.h"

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

}  // namespace tbuf::convert
