#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "tbuf/abi/preprocessing.h"
#include "tbuf/buffer/tensor_buffer.h"

namespace tbuf {

/// How a frame's bytes hold its pixels. Each comment gives the shapes of the planes, which are
/// uint8. Halves are rounded up.
enum class PixelFormat : tbuf_pixel_format {
  nv12 = TBUF_PIXELS_NV12,  ///< Y [H, W], and U and V in pairs [H/2, W/2, 2].
  nv21 = TBUF_PIXELS_NV21,  ///< The same with V before U.
  i420 = TBUF_PIXELS_I420,  ///< Y [H, W], U [H/2, W/2] and V [H/2, W/2].
  yuyv = TBUF_PIXELS_YUYV,  ///< [H, W, 2], with an even W.
  uyvy = TBUF_PIXELS_UYVY,  ///< The same with the chroma first.
  gray = TBUF_PIXELS_GRAY,  ///< [H, W]
  rgb = TBUF_PIXELS_RGB,    ///< [H, W, 3]
  bgr = TBUF_PIXELS_BGR,    ///< [H, W, 3]
  rgba = TBUF_PIXELS_RGBA,  ///< [H, W, 4], with the fourth byte ignored.
  bgra = TBUF_PIXELS_BGRA,  ///< [H, W, 4], with the fourth byte ignored.
};

/// What a YUV frame's numbers mean. Y runs from 16 to 235, or from 0 to 255 in the full range.
enum class ColorSpace : tbuf_color_space {
  bt601 = TBUF_COLOR_BT601,
  bt709 = TBUF_COLOR_BT709,
  bt601_full = TBUF_COLOR_BT601_FULL,  ///< As in JPEG.
  bt709_full = TBUF_COLOR_BT709_FULL,
};

TBUF_API std::string to_string(PixelFormat format);
TBUF_API std::string to_string(ColorSpace color);
/// These take the enumerators' names, in any case and with spaces around them.
TBUF_API PixelFormat parse_pixel_format(std::string_view name);
TBUF_API ColorSpace parse_color_space(std::string_view name);

/// A rectangle of whole pixels, with (0, 0) at the top left.
struct Rect {
  int x = 0;
  int y = 0;
  int width = 0;
  int height = 0;

  friend bool operator==(const Rect&, const Rect&) = default;
};

namespace detail {
struct FrameState;
}

/// A picture where a camera, a decoder or a library left it, on any device. No way of making one
/// copies a pixel. A Frame is immutable, cheap to copy and to crop, and thread-safe.
///
/// A `release` callback is called once, when the frame, its copies and crops, and the `preprocess`
/// calls queued on them are all gone. It follows the rules of `TensorBuffer::Release`.
class TBUF_API Frame {
 public:
  using Release = TensorBuffer::Release;

  /// Where a plane begins, and the bytes from one of its rows to the next.
  template <class Start>
  struct Plane {
    Start start;
    std::size_t pitch;
  };

  /// Takes a buffer for each plane, with the shape that `PixelFormat` gives and any row pitch. A
  /// first dimension of 1 may come before that shape. The frame keeps their memory alive, as a view
  /// does.
  Frame(PixelFormat format, const std::vector<TensorBuffer*>& planes,
        ColorSpace color = ColorSpace::bt601, Release release = {});

  /// Finds the planes at byte offsets in one buffer. With an empty list they follow each other
  /// from its start, with no padding.
  static Frame view(TensorBuffer& buffer, PixelFormat format, int width, int height,
                    const std::vector<Plane<std::size_t>>& planes = {},
                    ColorSpace color = ColorSpace::bt601, Release release = {});

  // These three are TensorBuffer's functions of the same names, for each plane.

  static Frame wrap_host(PixelFormat format, int width, int height,
                         const std::vector<Plane<const void*>>& planes,
                         ColorSpace color = ColorSpace::bt601, Release release = {});
  static Frame wrap_device(PixelFormat format, int width, int height,
                           const std::vector<Plane<std::uint64_t>>& planes, const Device& device,
                           ColorSpace color = ColorSpace::bt601, Release release = {});
  /// The planes may lie in one dma-buf, which is then imported once, or in several.
  static Frame import_memory(PixelFormat format, int width, int height,
                             const std::vector<Plane<MemoryHandle>>& planes, const Device& device,
                             ColorSpace color = ColorSpace::bt601, Release release = {});

  // Declared so that moving copies, and no frame is ever hollow.
  Frame(const Frame&) = default;
  Frame& operator=(const Frame&) = default;

  /// Part of this frame, which may begin and end on any pixel. Throws `out_of_range` if it is not
  /// wholly inside, and `invalid_argument` if it is empty.
  [[nodiscard]] Frame crop(const Rect& part) const;
  [[nodiscard]] Frame crop(int x, int y, int width, int height) const {
    return crop({x, y, width, height});
  }

  PixelFormat format() const;
  ColorSpace color() const;
  int width() const { return area_.width; }
  int height() const { return area_.height; }
  /// Where it lies in its planes. Only a crop is less than all of them.
  Rect area() const { return area_; }

  std::size_t plane_count() const;
  /// A view of a whole plane, of which a crop is only `area()`. Its first stride is the pitch.
  std::unique_ptr<TensorBuffer> plane(std::size_t index) const;

  /// "nv12 1920x1080, bt601", or "rgb 64x48 at (10, 20) of 640x480"
  std::string to_string() const;

 private:
  friend struct detail::FrameState;

  TBUF_LOCAL explicit Frame(std::shared_ptr<const detail::FrameState> state);

  std::shared_ptr<const detail::FrameState> state_;
  Rect area_;
};

}  // namespace tbuf
