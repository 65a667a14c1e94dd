#include "tests/core/frame/reference.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>

namespace tbuf::frame_cases {
namespace {

using Triple = std::array<double, 3>;
using Weights = std::map<int, double>;

/// Y, U and V, or R, G and B.
Triple pixel_of(const Picture& picture, int x, int y) {
  const auto at = [&](int plane, int row, int byte) -> double {
    return picture.planes[plane].bytes.at(row * picture.planes[plane].pitch + byte);
  };
  const int pair = x / 2;
  switch (picture.format) {
    case PixelFormat::nv12:
      return {at(0, y, x), at(1, y / 2, 2 * pair), at(1, y / 2, 2 * pair + 1)};
    case PixelFormat::nv21:
      return {at(0, y, x), at(1, y / 2, 2 * pair + 1), at(1, y / 2, 2 * pair)};
    case PixelFormat::i420:
      return {at(0, y, x), at(1, y / 2, pair), at(2, y / 2, pair)};
    case PixelFormat::yuyv:
      return {at(0, y, 2 * x), at(0, y, 4 * pair + 1), at(0, y, 4 * pair + 3)};
    case PixelFormat::uyvy:
      return {at(0, y, 2 * x + 1), at(0, y, 4 * pair), at(0, y, 4 * pair + 2)};
    case PixelFormat::gray:
      return {at(0, y, x), at(0, y, x), at(0, y, x)};
    case PixelFormat::rgb:
      return {at(0, y, 3 * x), at(0, y, 3 * x + 1), at(0, y, 3 * x + 2)};
    case PixelFormat::bgr:
      return {at(0, y, 3 * x + 2), at(0, y, 3 * x + 1), at(0, y, 3 * x)};
    case PixelFormat::rgba:
      return {at(0, y, 4 * x), at(0, y, 4 * x + 1), at(0, y, 4 * x + 2)};
    default:
      return {at(0, y, 4 * x + 2), at(0, y, 4 * x + 1), at(0, y, 4 * x)};
  }
}

double kernel(const PreprocessOptions& options, double t) {
  if (options.filter == Filter::bilinear) return std::max(1 - t, 0.0);
  const double a = options.antialias ? -0.5 : -0.75;
  if (t < 1) return ((a + 2) * t - (a + 3)) * t * t + 1;
  return t < 2 ? a * (((t - 5) * t + 8) * t - 4) : 0;
}

Weights weights_of(const PreprocessOptions& options, int from, int to, int index) {
  const double centre = (index + 0.5) * from / to;
  if (options.filter == Filter::nearest) return {{static_cast<int>(centre), 1}};
  const double widening = options.antialias ? std::max(1.0 * from / to, 1.0) : 1;
  Weights weights;
  double total = 0;
  const int last = static_cast<int>(centre + 2 * widening);
  for (int pixel = static_cast<int>(centre - 2 * widening) - 1; pixel <= last; ++pixel) {
    const int inside = std::clamp(pixel, 0, from - 1);
    const double weight = kernel(options, std::abs(pixel + 0.5 - centre) / widening);
    if (weight == 0 || (options.antialias && inside != pixel)) continue;
    weights[inside] += weight;
    total += weight;
  }
  for (auto& [pixel, weight] : weights) weight /= total;
  return weights;
}

/// R, G and B, and then the luma.
std::array<double, 4> colour_of(const Picture& picture, const Triple& pixel) {
  if (picture.format >= PixelFormat::gray) {
    return {pixel[0], pixel[1], pixel[2], 0.299 * pixel[0] + 0.587 * pixel[1] + 0.114 * pixel[2]};
  }
  const bool is_709 = picture.color == ColorSpace::bt709 || picture.color == ColorSpace::bt709_full;
  const bool is_full = picture.color >= ColorSpace::bt601_full;
  const double red_share = is_709 ? 0.2126 : 0.299;
  const double blue_share = is_709 ? 0.0722 : 0.114;
  const double luma = is_full ? pixel[0] : (pixel[0] - 16) * 255 / 219;
  const double chroma_gain = is_full ? 2 : 2 * 255.0 / 224;
  const double blue = luma + (pixel[1] - 128) * chroma_gain * (1 - blue_share);
  const double red = luma + (pixel[2] - 128) * chroma_gain * (1 - red_share);
  const double green = (luma - red_share * red - blue_share * blue) / (1 - red_share - blue_share);
  return {red, green, blue, luma};
}

Rect fitted(int width, int height, int room_width, int room_height) {
  const auto rounded = [](double side) { return std::max(static_cast<int>(std::lround(side)), 1); };
  if (width * room_height > room_width * height) {
    const int side = rounded(1.0 * height * room_width / width);
    return {0, (room_height - side) / 2, room_width, side};
  }
  const int side = rounded(1.0 * width * room_height / height);
  return {(room_width - side) / 2, 0, side, room_height};
}

}  // namespace

FrameMapping reference_mapping(const Case& call, const Crop& crop) {
  const int width = call.size('W');
  const int height = call.size('H');
  FrameMapping mapping{{0, 0, crop.area.width, crop.area.height}, {0, 0, width, height}};
  if (call.options.fit == Fit::letterbox) {
    mapping.target = fitted(crop.area.width, crop.area.height, width, height);
  } else if (call.options.fit == Fit::crop) {
    mapping.source = fitted(width, height, crop.area.width, crop.area.height);
  }
  return mapping;
}

std::vector<double> reference_levels(const Case& call, const Crop& crop) {
  const Picture& picture = call.pictures[crop.picture];
  const auto [source, target] = reference_mapping(call, crop);
  const int channels = call.size('C');
  std::vector<double> levels(call.size('H') * call.size('W') * channels);
  for (std::size_t i = 0; i < levels.size(); ++i) levels[i] = call.options.pad.levels[i % channels];
  for (int x = 0; x < target.width; ++x) {
    const Weights columns = weights_of(call.options, source.width, target.width, x);
    for (int y = 0; y < target.height; ++y) {
      Triple sum{};
      for (const auto& [row, down] : weights_of(call.options, source.height, target.height, y)) {
        Triple along{};
        for (const auto& [column, across] : columns) {
          const Triple pixel =
              pixel_of(picture, crop.area.x + source.x + column, crop.area.y + source.y + row);
          for (int c = 0; c < 3; ++c) along[c] += across * pixel[c];
        }
        for (int c = 0; c < 3; ++c) {
          sum[c] += down * (call.options.antialias ? std::clamp(along[c], 0.0, 255.0) : along[c]);
        }
      }
      const std::array colour = colour_of(picture, sum);
      for (int c = 0; c < channels; ++c) {
        const int index = channels == 1 ? 3 : call.options.order == ChannelOrder::bgr ? 2 - c : c;
        levels[((target.y + y) * call.size('W') + target.x + x) * channels + c] =
            std::clamp(colour[index], 0.0, 255.0);
      }
    }
  }
  return levels;
}

}  // namespace tbuf::frame_cases
