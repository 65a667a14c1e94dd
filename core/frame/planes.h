// Which bytes of a format's planes hold a rectangle of pixels.
#pragma once

#include "tbuf/convert/frame_arithmetic.h"
#include "tbuf/frame/frame.h"

namespace tbuf::frame {

constexpr tbuf_pixel_format code_of(PixelFormat format) {
  return static_cast<tbuf_pixel_format>(format);
}

constexpr int plane_count(tbuf_pixel_format format) {
  return convert::component_of(format, 2).plane + 1;
}

/// The last component that a plane holds. No other of that plane is sampled more coarsely.
constexpr convert::Component coarsest_component(tbuf_pixel_format format, int plane) {
  return convert::component_of(format, plane + 1 == plane_count(format) ? 2 : plane);
}

/// Moves the left and top edges outward, to where a chroma sample begins.
constexpr Rect aligned_to_chroma(tbuf_pixel_format format, const Rect& pixels) {
  const convert::Component chroma = convert::component_of(format, 2);
  const int left = pixels.x & chroma.x_shift;
  const int top = pixels.y & chroma.y_shift;
  return {pixels.x - left, pixels.y - top, pixels.width + left, pixels.height + top};
}

/// The part of a plane that `aligned_to_chroma(pixels)` needs, with x and the width in bytes.
constexpr Rect bytes_of(tbuf_pixel_format format, int plane, const Rect& pixels) {
  const auto [x, y, width, height] = aligned_to_chroma(format, pixels);
  const convert::Component at = coarsest_component(format, plane);
  return {(x >> at.x_shift) * at.step, y >> at.y_shift,
          ((width + at.x_shift) >> at.x_shift) * at.step, (height + at.y_shift) >> at.y_shift};
}

}  // namespace tbuf::frame
