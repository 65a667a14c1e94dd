#include "core/frame/host/band.h"

#include <algorithm>
#include <cstring>

#include "core/convert/plan/box.h"
#include "core/convert/simd/kernels.h"

namespace tbuf::frame {

namespace {

/// Asks for a row of interleaved bytes while its levels are made, so that storing it need not wait.
void prefetch_output_row(const BandSettings& settings, const std::byte* item, int y) {
  const tbuf_preprocessing& work = settings.work;
  if (settings.tuning.stream || settings.output.byte_tables().empty() || work.column_stride != 3)
    return;
  constexpr int outer_caches = 2;
  const std::byte* row = item + y * work.row_stride;
  for (int at = 0; at < 3 * work.width - 2; at += convert::cache_line) {
    __builtin_prefetch(row + at, 0, outer_caches);
  }
}

}  // namespace

void BandWriter::reserve(const BandSettings& settings, std::size_t scratch_size) {
  using convert::cache_line;
  const std::size_t levels = static_cast<std::size_t>(settings.rows) * settings.work.width;
  plane_size_ = (levels + slack + cache_line - 1) / cache_line * cache_line;
  levels_.resize(std::max(levels_.size(), 3 * plane_size_));
  scratch_.resize(std::max(scratch_.size(), scratch_size));
}

LevelRows BandWriter::levels_from(const BandSettings& settings, int row) {
  std::uint8_t* first = levels_.data() + std::ptrdiff_t{row} * settings.work.width;
  return {first, first + plane_size_, first + 2 * plane_size_};
}

// A kernel writes past the end of its row, so whatever follows a row is written after it.
void BandWriter::write(const BandSettings& settings, const HostItem& item, const Resizer& resizer,
                       int first_row) {
  const tbuf_preprocessing& work = settings.work;
  const tbuf_rect& target = item.work.target;
  const int rows = std::min(settings.rows, work.height - first_row);
  const int top = std::clamp(target.y - first_row, 0, rows);
  const int bottom = std::clamp(target.y + target.height - first_row, 0, rows);
  for (int row = top; row < bottom; ++row) {
    const int y = first_row + row - target.y;
    prefetch_output_row(settings, item.to, first_row + row);
    make_levels(settings, item, resizer.resize_row(item, y, row > top, scratch_.data()),
                levels_from(settings, row));
  }
  const std::size_t width = work.width;
  const std::span<const ByteTable> tables = settings.output.byte_tables();
  for (int c = 0; c < work.channels; ++c) {
    std::uint8_t* plane = levels_from(settings, 0)[c];
    std::uint8_t pad = work.pad[c];
    if (!tables.empty()) {
      settings.kernels.look_up(tables[c], plane + top * width, (bottom - top) * width);
      pad = tables[c].results[pad];
    }
    std::memset(plane, pad, top * width);
    std::memset(plane + bottom * width, pad, (rows - bottom) * width);
  }
  store(settings, item.to, first_row, rows);
}

void BandWriter::make_levels(const BandSettings& settings, const HostItem& item,
                             const ComponentRows& from, const LevelRows& to) {
  const tbuf_preprocessing& work = settings.work;
  const Kernels& kernels = settings.kernels;
  const int left = item.work.target.x;
  const int width = item.work.target.width;
  LevelRows rgb{to[0] + left, to[1] + left, to[2] + left};
  if (work.channels == 3 && work.order == TBUF_ORDER_BGR) std::swap(rgb[0], rgb[2]);

  if (convert::is_yuv(item.work.format)) {
    const convert::YuvFactors factors = convert::yuv_factors(item.work.color);
    work.channels == 3 ? kernels.yuv_levels(from, factors, width, rgb)
                       : kernels.luma_levels(from, {factors.y, 0, 0}, factors.black, width, rgb[0]);
  } else if (work.channels == 1 && item.work.format != TBUF_PIXELS_GRAY) {
    using convert::luma_factor;
    kernels.luma_levels(from, {luma_factor(0), luma_factor(1), luma_factor(2)}, 0, width, rgb[0]);
  } else {
    for (int c = 0; c < work.channels; ++c) kernels.round_levels(from[c], width, rgb[c]);
  }
  for (int c = 0; c < work.channels && width < work.width; ++c) {
    std::memset(to[c], work.pad[c], left);
    std::memset(to[c] + left + width, work.pad[c], work.width - left - width);
  }
}

void BandWriter::store(const BandSettings& settings, std::byte* item, int first_row, int rows) {
  const tbuf_preprocessing& work = settings.work;
  const int lanes = work.vector_width;
  // Runs `step` on `count` channels from `first`, whose elements lie at even distances.
  const auto run = [&](tbuf_conversion step, int first, int count) {
    const std::int64_t reads = step.arithmetic == TBUF_ARITHMETIC_ZERO ? 0 : 1;
    const convert::Place next_channel{.from = reads * static_cast<std::int64_t>(plane_size_),
                                      .to = lanes == 1 ? work.channel_stride : 1,
                                      .normalize = step.normalize.count > 1 ? 1 : 0,
                                      .quantize = step.quantize.count > 1 ? 1 : 0};
    convert::Box box;
    box.add({work.width, {.from = reads, .to = work.column_stride}});
    box.add({rows, {.from = reads * work.width, .to = work.row_stride}});
    box.add({count, next_channel});
    convert::Place start = next_channel * first;
    start.to = first_row * work.row_stride + first / lanes * work.channel_stride + first % lanes;
    convert::place_step(step, start, box);
    convert::execute(step, levels_.data(), item, settings.tuning);
  };
  const int together = lanes == 1 ? work.channels : lanes;
  for (int first = 0; first < work.channels; first += together) {
    run(settings.output.level_step(), first, std::min(together, work.channels - first));
  }
  if (const int used = work.channels % lanes; used != 0) {
    run({sizeof(tbuf_conversion), TBUF_ARITHMETIC_ZERO, work.dtype, work.dtype}, work.channels,
        lanes - used);
  }
}

}  // namespace tbuf::frame
