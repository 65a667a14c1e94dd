#include "core/frame/names.h"

#include <algorithm>
#include <array>

#include "core/base/text.h"

namespace tbuf {
namespace {

/// The names of an enumeration whose values count from 0.
template <class Enum, std::size_t count>
struct Names {
  static bool has(Enum value) { return static_cast<std::size_t>(value) < count; }

  std::string of(Enum value) const {
    return has(value) ? names[static_cast<int>(value)] : concat(what, " ", static_cast<int>(value));
  }

  void require(Enum value) const {
    if (!has(value)) refuse(static_cast<int>(value));
  }

  Enum parse(std::string_view name) const {
    const auto found = std::ranges::find(names, to_lower(trim(name)));
    if (found == names.end()) refuse(quote(name));
    return static_cast<Enum>(found - names.begin());
  }

  [[noreturn]] void refuse(const auto& given) const {
    fail(ErrorCode::invalid_argument, "unknown ", what, " ", given, "; the choices are ",
         join(names));
  }

  const char* what;
  std::array<const char*, count> names;
};

constexpr Names<PixelFormat, 10> pixel_formats{
    "pixel format", {"nv12", "nv21", "i420", "yuyv", "uyvy", "gray", "rgb", "bgr", "rgba", "bgra"}};
constexpr Names<ColorSpace, 4> color_spaces{"color space",
                                            {"bt601", "bt709", "bt601_full", "bt709_full"}};
constexpr Names<Fit, 3> fits{"fit", {"stretch", "letterbox", "crop"}};
constexpr Names<Filter, 3> filters{"filter", {"bilinear", "nearest", "bicubic"}};
constexpr Names<ChannelOrder, 2> channel_orders{"channel order", {"rgb", "bgr"}};

}  // namespace

std::string to_string(PixelFormat format) { return pixel_formats.of(format); }
std::string to_string(ColorSpace color) { return color_spaces.of(color); }
std::string to_string(Fit fit) { return fits.of(fit); }
std::string to_string(Filter filter) { return filters.of(filter); }
std::string to_string(ChannelOrder order) { return channel_orders.of(order); }

PixelFormat parse_pixel_format(std::string_view name) { return pixel_formats.parse(name); }
ColorSpace parse_color_space(std::string_view name) { return color_spaces.parse(name); }
Fit parse_fit(std::string_view name) { return fits.parse(name); }
Filter parse_filter(std::string_view name) { return filters.parse(name); }
ChannelOrder parse_channel_order(std::string_view name) { return channel_orders.parse(name); }

void frame::require_known(PixelFormat format) { pixel_formats.require(format); }
void frame::require_known(ColorSpace color) { color_spaces.require(color); }
void frame::require_known(Fit fit) { fits.require(fit); }
void frame::require_known(Filter filter) { filters.require(filter); }
void frame::require_known(ChannelOrder order) { channel_orders.require(order); }

}  // namespace tbuf
