#include "core/convert/box.h"

#include <cstdlib>
#include <utility>

namespace tbuf::convert {

void Box::simplify(std::int64_t Place::* side) {
  const auto distance = [&](int axis) { return std::abs(axes_[axis].stride.*side); };
  for (int sorted = 1; sorted < rank_; ++sorted) {
    for (int axis = sorted; axis > 0 && distance(axis) < distance(axis - 1); --axis) {
      std::swap(axes_[axis], axes_[axis - 1]);
    }
  }
  int last = 0;
  for (int axis = 1; axis < rank_; ++axis) {
    if (axes_[axis].stride == axes_[last].stride * axes_[last].size) {
      axes_[last].size *= axes_[axis].size;
    } else {
      axes_[++last] = axes_[axis];
    }
  }
  if (rank_ > 0) rank_ = last + 1;
}

}  // namespace tbuf::convert
