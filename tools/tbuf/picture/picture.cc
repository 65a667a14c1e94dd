#include "tools/tbuf/picture/picture.h"

#include <libexif/exif-data.h>

#include <algorithm>

#include "core/io/file.h"
#include "tools/tbuf/picture/decoded.h"

namespace tbuf::picture {
namespace {

Decoded decode(const InputFile& file) {
  const std::string start = file.read_text(0, std::min<std::uint64_t>(file.size(), 4), "its start");
  const bool is_png = start == "\x89PNG";
  if (!is_png && !start.starts_with("\xFF\xD8")) {
    fail(ErrorCode::io, start.empty() ? "it is empty" : "it is neither a JPEG nor a PNG file");
  }
  const auto close = [](std::FILE* opened) { std::fclose(opened); };
  const std::unique_ptr<std::FILE, decltype(close)> stream(std::fopen(file.path().c_str(), "rbe"));
  if (!stream) fail_with_errno("read", file.path());
  return is_png ? decode_png(stream.get()) : decode_jpeg(stream.get());
}

/// Returns EXIF's code for how the pixels lie. 1 is upright.
int orientation_in(const std::vector<std::uint8_t>& bytes) {
  const std::unique_ptr<ExifData, decltype(&exif_data_unref)> exif(
      exif_data_new_from_data(bytes.data(), bytes.size()), exif_data_unref);
  const ExifEntry* entry =
      exif ? exif_content_get_entry(exif->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION) : nullptr;
  if (entry == nullptr || entry->size < sizeof(ExifShort)) return 1;
  const ExifByteOrder order = exif_data_get_byte_order(exif.get());
  const bool is_long = entry->format == EXIF_FORMAT_LONG && entry->size >= sizeof(ExifLong);
  const ExifLong code =
      is_long ? exif_get_long(entry->data, order) : exif_get_short(entry->data, order);
  return code >= 1 && code <= 8 ? static_cast<int>(code) : 1;
}

/// Cameras store the pixels as the sensor lay, and record how to turn them.
Decoded turned_upright(Decoded stored) {
  const int code = orientation_in(stored.exif);
  if (code == 1) return stored;
  const bool mirrors_columns = code == 2 || code == 3 || code == 7 || code == 8;
  const bool mirrors_rows = code == 3 || code == 4 || code == 6 || code == 7;
  const bool transposes = code >= 5;
  const int channels = stored.channels;
  Decoded upright(transposes ? stored.height : stored.width,
                  transposes ? stored.width : stored.height, channels);
  for (std::int64_t y = 0; y < stored.height; ++y) {
    const std::uint8_t* from = stored.row(mirrors_rows ? stored.height - 1 - y : y);
    for (std::int64_t x = 0; x < stored.width; ++x) {
      std::copy_n(from + (mirrors_columns ? stored.width - 1 - x : x) * channels, channels,
                  upright.row(transposes ? x : y) + (transposes ? y : x) * channels);
    }
  }
  return upright;
}

}  // namespace

Decoded::Decoded(std::int64_t columns, std::int64_t rows, int channel_count)
    : width(columns), height(rows), channels(channel_count) {
  if (std::max(width, height) > TBUF_MAX_FRAME_SIDE || width * height > max_pixels) {
    fail(ErrorCode::unsupported, "it is ", width, "x", height, ", and a picture may have at most ",
         max_pixels, " pixels, and ", TBUF_MAX_FRAME_SIDE, " on a side");
  }
  pixels = std::make_unique_for_overwrite<std::uint8_t[]>(width * height * channels);
}

Frame read(const std::filesystem::path& path) {
  const InputFile file(path);
  try {
    const auto picture = std::make_shared<Decoded>(turned_upright(decode(file)));
    const auto pitch = static_cast<std::size_t>(picture->width * picture->channels);
    return Frame::wrap_host(picture->channels == 1 ? PixelFormat::gray : PixelFormat::rgb,
                            static_cast<int>(picture->width), static_cast<int>(picture->height),
                            {{picture->pixels.get(), pitch}}, ColorSpace::bt601, [picture] {});
  } catch (const Error& error) {
    fail(error.code(), "cannot decode ", quote(path.string()), ": ", error.what());
  }
}

}  // namespace tbuf::picture
