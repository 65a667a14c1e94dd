// Where a frame goes in the output, and the way back.
#include "core/frame/fit.h"

#include <algorithm>
#include <cmath>

#include "core/base/text.h"

namespace tbuf {
namespace {

/// The largest rectangle with the aspect ratio of `shape` that fits in `room`, centred.
Rect centred_in(const Rect& room, const Rect& shape) {
  const auto other_side = [](std::int64_t side, std::int64_t times, std::int64_t over, int most) {
    return static_cast<int>(
        std::clamp<std::int64_t>((2 * side * times + over) / (2 * over), 1, most));
  };
  const int width = other_side(room.height, shape.width, shape.height, room.width);
  const int height = other_side(room.width, shape.height, shape.width, room.height);
  return {(room.width - width) / 2, (room.height - height) / 2, width, height};
}

/// The first pixel and the count of those in [first, first + size) that [low, high) touches.
std::pair<int, int> covered_pixels(double low, double high, int first, int size) {
  const auto inside = [&](double edge) {
    return static_cast<int>(std::clamp<double>(edge, first, first + size));
  };
  const int begin = inside(std::floor(low));
  return {begin, high > low ? inside(std::ceil(high)) - begin : 0};
}

}  // namespace

FrameMapping frame::fit_frame(int frame_width, int frame_height, Fit fit, int width, int height) {
  const Rect whole{0, 0, frame_width, frame_height};
  const Rect output{0, 0, width, height};
  return {fit == Fit::crop ? centred_in(whole, output) : whole,
          fit == Fit::letterbox ? centred_in(output, whole) : output};
}

Rect FrameMapping::to_source(double x, double y, double width, double height) const {
  const auto [left, top] = to_source(x, y);
  const auto [right, bottom] = to_source(x + width, y + height);
  if (std::isnan(right) || std::isnan(bottom)) {
    fail(ErrorCode::invalid_argument, "the box ", width, "x", height, " at (", x, ", ", y,
         ") has an edge that is not a number");
  }
  const auto [first_column, columns] = covered_pixels(left, right, source.x, source.width);
  const auto [first_row, rows] = covered_pixels(top, bottom, source.y, source.height);
  return {first_column, first_row, columns, rows};
}

}  // namespace tbuf
