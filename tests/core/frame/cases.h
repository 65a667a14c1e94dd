// Seeded random calls of `preprocess`, and what each must write.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "tbuf/frame/preprocess.h"

namespace tbuf::frame_cases {

using Bytes = std::vector<std::uint8_t>;

struct PlaneBytes {
  std::size_t pitch;
  Bytes bytes;  ///< They end with the last row's last sample.
};

/// A frame of noise.
struct Picture {
  PixelFormat format;
  ColorSpace color;
  int width;
  int height;
  std::vector<PlaneBytes> planes;
};

struct Crop {
  std::size_t picture;
  Rect area;
};

struct Case {
  /// Seeds that follow each other go through every format, filter and fit. Sizes, pitches, crops
  /// and the output's description are random.
  explicit Case(unsigned seed);

  /// The size of the output along a letter of its layout, or 1.
  int size(char letter) const;
  std::string to_string() const;

  unsigned seed;
  std::vector<Picture> pictures;
  std::vector<Crop> crops;  ///< The frames of the call.
  TensorDesc output;
  Bytes before;  ///< The output's stored bytes before the call, gaps included.
  PreprocessOptions options;
};

/// A copy of some bytes with a closed page right after them, or right before them.
class GuardedBytes {
 public:
  GuardedBytes(std::span<const std::uint8_t> bytes, bool guards_the_end);
  GuardedBytes(const GuardedBytes&) = delete;
  GuardedBytes& operator=(const GuardedBytes&) = delete;
  ~GuardedBytes();

  std::uint8_t* data() const { return bytes_.data(); }
  Bytes copy() const { return {bytes_.begin(), bytes_.end()}; }

 private:
  std::span<std::uint8_t> mapping_;
  std::span<std::uint8_t> bytes_;
};

}  // namespace tbuf::frame_cases
