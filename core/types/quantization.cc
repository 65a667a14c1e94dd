#include "tbuf/types/quantization.h"

#include <cmath>

#include "core/base/text.h"

namespace tbuf {

Quantization Quantization::fix_point(int position) {
  // Both 2^position and its inverse are then normal floats.
  constexpr int limit = 126;
  if (position < -limit || position > limit) {
    fail(ErrorCode::invalid_argument, "fix_point ", position, " is outside -", limit, " to ",
         limit);
  }
  Quantization result = affine(std::ldexp(1.0F, -position));
  result.kind_ = Kind::fix_point;
  result.position_ = position;
  return result;
}

Quantization Quantization::affine(float scale, std::int32_t zero_point) {
  Quantization result = affine({scale}, {zero_point}, 0);
  result.axis_.reset();
  return result;
}

Quantization Quantization::affine(std::vector<float> scales, std::vector<std::int32_t> zero_points,
                                  int axis) {
  for (const float scale : scales) {
    if (!std::isfinite(scale) || scale <= 0) {
      fail(ErrorCode::invalid_argument, "scale ", scale, " is not a positive, finite number");
    }
  }
  if (zero_points.size() <= 1) {
    const std::int32_t for_all = zero_points.empty() ? 0 : zero_points.front();
    zero_points.assign(scales.size(), for_all);
  }
  if (zero_points.size() != scales.size()) {
    fail(ErrorCode::invalid_argument, "there are ", scales.size(), " scales but ",
         zero_points.size(), " zero points");
  }
  Quantization result;
  result.kind_ = Kind::affine;
  result.axis_ = axis;
  result.scales_ = std::move(scales);
  result.zero_points_ = std::move(zero_points);
  return result;
}

std::string Quantization::to_string() const {
  if (kind_ == Kind::none) return "not quantised";
  if (kind_ == Kind::fix_point) return concat("fix_point ", position_);
  if (axis_) return concat(scales_.size(), " scales along axis ", *axis_);
  return concat("scale ", scales_[0], " and zero point ", zero_points_[0]);
}

}  // namespace tbuf
