#pragma once

#include <array>
#include <cstddef>
#include <utility>
#include <vector>

#include "tbuf/frame/frame.h"

namespace tbuf {

/// Where `preprocess` put one frame. It takes what a model found back to that frame's coordinates,
/// which for a crop count from the crop's own corner.
struct TBUF_API FrameMapping {
  Rect source;  ///< The part of the frame that was read. Only `Fit::crop` leaves some out.
  Rect target;  ///< The part of the output that it fills. Only `Fit::letterbox` leaves some out.

  /// The exact (x, y) of a point. Pixel i spans from i to i + 1. A point in the padding gives one
  /// outside the frame.
  std::pair<double, double> to_source(double x, double y) const {
    return {source.x + (x - target.x) * source.width / target.width,
            source.y + (y - target.y) * source.height / target.height};
  }

  /// The whole pixels of `source` that a box covers, ready for `Frame::crop`. The result has no
  /// width or no height if the box lies wholly in the padding.
  Rect to_source(double x, double y, double width, double height) const;
  Rect to_source(const Rect& box) const { return to_source(box.x, box.y, box.width, box.height); }

  friend bool operator==(const FrameMapping&, const FrameMapping&) = default;
};

/// A `FrameMapping` for each frame of a call. It holds up to 64 without allocating.
class FrameMappings {
 public:
  explicit FrameMappings(std::size_t size = 0)
      : many_(size > few_.size() ? size : 0), few_count_(many_.empty() ? size : 0) {}

  std::size_t size() const { return few_count_ + many_.size(); }
  bool empty() const { return size() == 0; }
  const FrameMapping* begin() const { return many_.empty() ? few_.data() : many_.data(); }
  const FrameMapping* end() const { return begin() + size(); }
  const FrameMapping& operator[](std::size_t index) const { return begin()[index]; }
  FrameMapping& operator[](std::size_t index) { return many_.empty() ? few_[index] : many_[index]; }

 private:
  std::array<FrameMapping, 64> few_{};
  std::vector<FrameMapping> many_;
  std::size_t few_count_;
};

}  // namespace tbuf
