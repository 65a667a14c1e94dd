// JPEG files, through libjpeg. Its handlers must not return from an error, and these throw.
#include <algorithm>
#include <cstdio>

// This header needs <cstdio> before it.
#include <jpeglib.h>
// This one needs the version that jpeglib.h defines.
#include <jerror.h>

#include "core/base/text.h"
#include "tools/tbuf/picture/decoded.h"

namespace tbuf::picture {
namespace {

// Encoders write about ten. Each takes a pass over the picture, and may take only a few bytes.
constexpr int max_scans = 500;

[[noreturn]] void refuse_jpeg(j_common_ptr decoder) {
  if (decoder->err->msg_code == JWRN_JPEG_EOF) fail(ErrorCode::io, "the file is truncated");
  char message[JMSG_LENGTH_MAX];
  decoder->err->format_message(decoder, message);
  fail(ErrorCode::io, message);
}

/// libjpeg only warns of damage, and makes up the pixels. The warnings let through here are about
/// headers that cameras are known to write, with whole pictures after them.
void on_jpeg_message(j_common_ptr decoder, int level) {
  if (level >= 0) return;
  const int code = decoder->err->msg_code;
  const bool is_in_header = reinterpret_cast<j_decompress_ptr>(decoder)->input_scan_number == 0;
  const bool is_harmless = code == JWRN_JFIF_MAJOR || code == JWRN_ADOBE_XFORM ||
                           code == JWRN_NOT_SEQUENTIAL ||
                           (code == JWRN_EXTRANEOUS_DATA && is_in_header);
  if (!is_harmless) refuse_jpeg(decoder);
}

void limit_scans(j_common_ptr decoder) {
  if (reinterpret_cast<j_decompress_ptr>(decoder)->input_scan_number <= max_scans) return;
  fail(ErrorCode::unsupported, "it has more than ", max_scans, " progressive scans");
}

std::vector<std::uint8_t> exif_in(jpeg_saved_marker_ptr marker) {
  for (; marker != nullptr; marker = marker->next) {
    if (marker->data_length < sizeof exif_header) continue;
    if (!std::ranges::equal(exif_header, std::span(marker->data, sizeof exif_header))) continue;
    return {marker->data, marker->data + marker->data_length};
  }
  return {};
}

}  // namespace

Decoded decode_jpeg(std::FILE* file) {
  jpeg_error_mgr errors{};
  jpeg_progress_mgr progress{.progress_monitor = limit_scans};
  jpeg_decompress_struct decoder{.err = jpeg_std_error(&errors)};
  errors.error_exit = refuse_jpeg;
  errors.emit_message = on_jpeg_message;
  jpeg_create_decompress(&decoder);
  const std::unique_ptr<jpeg_decompress_struct, decltype(&jpeg_destroy_decompress)> owner(
      &decoder, jpeg_destroy_decompress);
  decoder.progress = &progress;
  jpeg_stdio_src(&decoder, file);
  jpeg_save_markers(&decoder, JPEG_APP0 + 1, 0xFFFF);
  jpeg_read_header(&decoder, TRUE);
  if (decoder.out_color_space == JCS_UNKNOWN) {
    fail(ErrorCode::unsupported, "it has ", decoder.num_components,
         " components, and is neither grey, colour nor CMYK");
  }

  Decoded picture(decoder.image_width, decoder.image_height, decoder.num_components);
  picture.exif = exif_in(decoder.marker_list);
  jpeg_start_decompress(&decoder);
  while (decoder.output_scanline < decoder.output_height) {
    JSAMPROW row = picture.row(decoder.output_scanline);
    jpeg_read_scanlines(&decoder, &row, 1);
  }
  jpeg_finish_decompress(&decoder);
  // CMYK files store the light that each ink lets through.
  if (decoder.out_color_space == JCS_CMYK) {
    picture.merge_last_channel([](int level, int black) { return (level * black + 127) / 255; });
  }
  return picture;
}

}  // namespace tbuf::picture
