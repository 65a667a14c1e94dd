// Pictures in files.
#pragma once

#include <tbuf/tbuf.h>

#include <cstdint>
#include <filesystem>

namespace tbuf::picture {

/// A larger picture is refused from its header.
inline constexpr std::int64_t max_pixels = std::int64_t{1} << 27;

/// Decodes a JPEG or PNG file, whatever its name, into a `gray` or `rgb` frame in host memory. The
/// frame is upright, and white where the picture is transparent. A damaged file throws `io`.
Frame read(const std::filesystem::path& path);

/// Replaces the file whole, or not at all. `levels` is uint8 [H, W, 1] or [H, W, 3], or a batch of
/// those, whose items then lie below each other.
void write_png(const std::filesystem::path& path, TensorBuffer& levels);

}  // namespace tbuf::picture
