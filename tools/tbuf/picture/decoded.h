// What the decoders of the formats share.
#pragma once

#include <cstdint>
#include <cstdio>
#include <memory>
#include <span>
#include <vector>

namespace tbuf::picture {

/// 8-bit pixels in the order of the file, with no gap between rows.
struct Decoded {
  /// Throws if the picture is too large. The pixels have any contents.
  Decoded(std::int64_t columns, std::int64_t rows, int channel_count);

  std::uint8_t* row(std::int64_t index) const { return &pixels[index * width * channels]; }

  /// Drops each pixel's last channel, once `apply(level, last)` has worked it into the others.
  template <class Apply>
  void merge_last_channel(Apply apply) {
    const std::int64_t count = width * height;
    std::uint8_t* to = pixels.get();
    for (std::int64_t pixel = 0; pixel < count; ++pixel) {
      const std::uint8_t* from = &pixels[pixel * channels];
      const int last = from[channels - 1];
      for (int i = 0; i + 1 < channels; ++i)
        *to++ = static_cast<std::uint8_t>(apply(from[i], last));
    }
    --channels;
  }

  std::int64_t width;
  std::int64_t height;
  int channels;
  std::unique_ptr<std::uint8_t[]> pixels;
  std::vector<std::uint8_t> exif;  ///< It begins with `exif_header`, unless the file has none.
};

inline constexpr std::uint8_t exif_header[] = {'E', 'x', 'i', 'f', 0, 0};

/// Each gives 1 or 3 channels, or throws an Error that says why not.
Decoded decode_jpeg(std::FILE* file);
Decoded decode_png(std::FILE* file);

}  // namespace tbuf::picture
