// PNG files, through libpng. Its handler must not return from an error, and this one throws.
#include <png.h>

#include <algorithm>

#include "core/io/atomic_file.h"
#include "tools/tbuf/picture/decoded.h"
#include "tools/tbuf/picture/picture.h"

namespace tbuf::picture {
namespace {

/// Owns libpng's state for reading or for writing one file.
class PngCodec {
 public:
  enum class Mode { read, write };

  explicit PngCodec(Mode mode)
      : png((mode == Mode::read ? png_create_read_struct : png_create_write_struct)(
            PNG_LIBPNG_VER_STRING, nullptr, refuse, [](png_structp, png_const_charp) {})),
        info(png_create_info_struct(png)),
        mode_(mode) {
    if (info == nullptr) throw std::bad_alloc();
    png_set_user_limits(png, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
  }
  PngCodec(const PngCodec&) = delete;
  PngCodec& operator=(const PngCodec&) = delete;
  ~PngCodec() {
    mode_ == Mode::read ? png_destroy_read_struct(&png, &info, nullptr)
                        : png_destroy_write_struct(&png, &info);
  }

  png_structp png;
  png_infop info;

 private:
  [[noreturn]] static void refuse(png_structp, png_const_charp message) {
    fail(ErrorCode::io, message);
  }

  Mode mode_;
};

void read_png_bytes(png_structp png, png_bytep to, std::size_t size) {
  auto* file = static_cast<std::FILE*>(png_get_io_ptr(png));
  if (std::fread(to, 1, size, file) == size) return;
  fail(ErrorCode::io, std::feof(file) != 0 ? "the file is truncated" : "the file cannot be read");
}

}  // namespace

Decoded decode_png(std::FILE* file) {
  const PngCodec codec(PngCodec::Mode::read);
  png_structp png = codec.png;
  png_set_read_fn(png, file, read_png_bytes);
  png_set_crc_action(png, PNG_CRC_ERROR_QUIT, PNG_CRC_ERROR_QUIT);
  // Text and profiles are skipped, since a small file can unpack to very much of them.
  png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);
  png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_AS_DEFAULT,
                              reinterpret_cast<png_const_bytep>("eXIf"), 1);
  png_read_info(png, codec.info);

  const int type = png_get_color_type(png, codec.info);
  const bool has_alpha =
      (type & PNG_COLOR_MASK_ALPHA) != 0 || png_get_valid(png, codec.info, PNG_INFO_tRNS) != 0;
  Decoded picture(png_get_image_width(png, codec.info), png_get_image_height(png, codec.info),
                  ((type & PNG_COLOR_MASK_COLOR) != 0 ? 3 : 1) + (has_alpha ? 1 : 0));
  png_set_expand(png);
  png_set_scale_16(png);
  const int passes = png_set_interlace_handling(png);
  png_read_update_info(png, codec.info);
  if (png_get_channels(png, codec.info) != picture.channels) {
    fail(ErrorCode::io, "its transparency does not suit its colours");
  }
  for (int pass = 0; pass < passes; ++pass) {
    for (std::int64_t y = 0; y < picture.height; ++y) png_read_row(png, picture.row(y), nullptr);
  }
  png_read_end(png, codec.info);

  png_uint_32 exif_size = 0;
  if (png_bytep exif = nullptr; png_get_eXIf_1(png, codec.info, &exif_size, &exif) != 0) {
    picture.exif.resize(sizeof exif_header + exif_size);
    std::copy_n(exif, exif_size, std::ranges::copy(exif_header, picture.exif.begin()).out);
  }
  if (has_alpha) {
    picture.merge_last_channel(
        [](int level, int alpha) { return (level * alpha + 255 * (255 - alpha) + 127) / 255; });
  }
  return picture;
}

void write_png(const std::filesystem::path& path, TensorBuffer& levels) {
  const std::vector<std::int64_t>& shape = levels.get_tensor()->get_shape();
  const std::int64_t width = shape[shape.size() - 2];
  const std::size_t row_size = width * shape.back();
  const Access<const std::uint8_t> pixels = levels.read<std::uint8_t>();
  if (pixels.empty() ||
      std::max<std::uint64_t>(width, pixels.size() / row_size) > PNG_UINT_31_MAX) {
    fail(ErrorCode::invalid_argument, "a PNG file cannot hold ", levels.get_tensor()->to_string());
  }

  AtomicFile file(path);
  const PngCodec codec(PngCodec::Mode::write);
  const auto write = [](png_structp png, png_bytep bytes, std::size_t size) {
    static_cast<AtomicFile*>(png_get_io_ptr(png))->write(std::as_bytes(std::span(bytes, size)));
  };
  png_set_write_fn(codec.png, &file, write, [](png_structp) {});
  png_set_IHDR(codec.png, codec.info, width, pixels.size() / row_size, 8,
               shape.back() == 1 ? PNG_COLOR_TYPE_GRAY : PNG_COLOR_TYPE_RGB, PNG_INTERLACE_NONE,
               PNG_COMPRESSION_TYPE_DEFAULT, PNG_FILTER_TYPE_DEFAULT);
  png_write_info(codec.png, codec.info);
  for (std::size_t at = 0; at < pixels.size(); at += row_size)
    png_write_row(codec.png, &pixels[at]);
  png_write_end(codec.png, nullptr);
  file.commit();
}

}  // namespace tbuf::picture
