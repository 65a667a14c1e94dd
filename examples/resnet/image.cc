#include "examples/resnet/image.h"

#include <libexif/exif-data.h>
#include <stb/stb_image.h>
#include <stb/stb_image_resize.h>

#include <algorithm>
#include <stdexcept>

namespace {

constexpr float crop_fraction = 0.95F;  // As the model was evaluated.

/// Cameras store the pixels as the sensor lay, and record how to turn them.
struct Orientation {
  bool mirror_columns = false;
  bool mirror_rows = false;
  bool transpose = false;  ///< After the mirroring.
};

Orientation read_orientation(const std::string& path) {
  const std::unique_ptr<ExifData, decltype(&exif_data_unref)> exif(
      exif_data_new_from_file(path.c_str()), exif_data_unref);
  const ExifEntry* entry =
      exif ? exif_content_get_entry(exif->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION) : nullptr;
  if (entry == nullptr || entry->size < sizeof(ExifShort)) return {};
  const int code = exif_get_short(entry->data, exif_data_get_byte_order(exif.get()));
  return {.mirror_columns = code == 2 || code == 3 || code == 7 || code == 8,
          .mirror_rows = code == 3 || code == 4 || code == 6 || code == 7,
          .transpose = code >= 5 && code <= 8};
}

void mirror(std::span<stbi_uc> pixels, std::size_t row_size, const Orientation& turn) {
  const auto reverse = [](std::span<stbi_uc> run) {
    std::ranges::reverse(run);
    for (std::size_t red = 0; red < run.size(); red += 3) std::swap(run[red], run[red + 2]);
  };
  if (turn.mirror_rows) reverse(pixels);  // It mirrors the columns too.
  if (turn.mirror_rows == turn.mirror_columns) return;
  for (std::size_t row = 0; row < pixels.size(); row += row_size) {
    reverse(pixels.subspan(row, row_size));
  }
}

}  // namespace

std::unique_ptr<tbuf::TensorBuffer> load_image(const std::string& path, int height, int width) {
  int columns = 0;
  int rows = 0;
  const std::unique_ptr<stbi_uc, decltype(&stbi_image_free)> decoded(
      stbi_load(path.c_str(), &columns, &rows, nullptr, 3), stbi_image_free);
  if (!decoded) throw std::runtime_error("cannot decode '" + path + "': " + stbi_failure_reason());

  const Orientation turn = read_orientation(path);
  if (turn.transpose) std::swap(height, width);
  const auto desc = tbuf::TensorDesc("picture", {1, height, width, 3}, tbuf::DType::uint8)
                        .with_layout(turn.transpose ? "NWHC" : "NHWC");
  auto picture = tbuf::TensorBuffer::create(desc, tbuf::Device::open("cpu"));

  const float cover = std::max(1.0F * height / rows, 1.0F * width / columns);
  const float scale = rows == height && columns == width ? 1 : cover / crop_fraction;
  const auto pixels = picture->write<stbi_uc>();
  if (stbir_resize_subpixel(decoded.get(), columns, rows, 0, pixels.data(), width, height, 0,
                            STBIR_TYPE_UINT8, 3, STBIR_ALPHA_CHANNEL_NONE, 0, STBIR_EDGE_CLAMP,
                            STBIR_EDGE_CLAMP, STBIR_FILTER_CATMULLROM, STBIR_FILTER_CATMULLROM,
                            STBIR_COLORSPACE_LINEAR, nullptr, scale, scale,
                            (columns * scale - width) / 2, (rows * scale - height) / 2) == 0) {
    throw std::bad_alloc();
  }
  mirror(pixels, 3 * width, turn);
  return picture;
}
