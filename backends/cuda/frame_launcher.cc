#include "backends/cuda/frame_launcher.h"

#include <algorithm>
#include <bit>
#include <span>
#include <vector>

#include "backends/cuda/kernels/frame_arguments.h"
#include "tbuf/convert/frame_arithmetic.h"

extern "C" const unsigned long long frame_kernels_fatbin[];

namespace tbuf::cuda {
namespace {

CUdeviceptr first_byte(const tbuf_span* span) {
  return span != nullptr ? span->memory->address + span->offset : 0;
}

unsigned element_size_of(const tbuf_preprocessing& work) {
  return convert::width_of(work.dtype) / 8;
}

/// A later library may have formats and filters that these kernels do not know.
bool kernels_take(const tbuf_preprocessing& work) {
  const auto takes = [&](const tbuf_preprocessing_item* item) {
    return item->format <= TBUF_PIXELS_BGRA && item->color <= TBUF_COLOR_BT709_FULL &&
           std::ranges::max(item->pitches) <= UINT32_MAX &&
           first_byte(item->to) % element_size_of(work) == 0;
  };
  return work.filter <= TBUF_FILTER_BICUBIC && work.order <= TBUF_ORDER_BGR &&
         std::all_of(work.items, work.items + work.item_count, takes);
}

/// No output pixel of the batch blends more source pixels than this along the axis of `side`.
std::uint64_t most_taps(const tbuf_preprocessing& work, std::int32_t tbuf_rect::* side) {
  const std::uint64_t filter_width = work.filter == TBUF_FILTER_BICUBIC ? 4 : 2;
  if (work.antialias == 0) return filter_width;
  std::uint64_t most = filter_width;
  for (const tbuf_preprocessing_item* item : std::span(work.items, work.item_count)) {
    const std::uint64_t from = item->source.*side;
    most = std::max(most, std::min(from, divide_up(filter_width * from, item->target.*side)));
  }
  return most;
}

/// The side of a tile whose weights a block has room for.
unsigned side_for(std::uint64_t taps) {
  return std::bit_floor(std::min<std::uint64_t>(frame_tile_side, frame_tile_weights / taps));
}

/// Whether a `Band` can read the frames, and has room for what so many columns blend.
bool bands_take(const tbuf_preprocessing& work, std::uint64_t columns, std::uint64_t taps) {
  const auto takes = [&](const tbuf_preprocessing_item* item) {
    for (int plane = 0; plane < TBUF_MAX_PLANES && item->planes[plane] != nullptr; ++plane) {
      const tbuf_span& span = *item->planes[plane];
      const CUdeviceptr begin = first_byte(&span) / 4 * 4;
      const CUdeviceptr end = divide_up(first_byte(&span) + span.size, 4) * 4;
      if (item->pitches[plane] % 4 != 0 || begin < span.memory->address ||
          end > span.memory->address + span.memory->size)
        return false;
    }
    const std::uint64_t pixels = divide_up(columns * item->source.width, item->target.width) + taps;
    const int pixel_bytes =
        convert::is_yuv(item->format) ? 2 : convert::component_of(item->format, 0).step;
    // A plane may begin and end within a word, and within a chroma sample.
    return pixels * pixel_bytes / 4 + std::uint64_t{3} * TBUF_MAX_PLANES <= band_words;
  };
  return std::all_of(work.items, work.items + work.item_count, takes);
}

FrameArguments::Axis tiled(std::int32_t size, unsigned side, std::int64_t stride) {
  return {size, static_cast<std::uint32_t>(std::countr_zero(side)),
          Divisor::of(divide_up(size, side)), stride};
}

FrameArguments describe_output(const tbuf_preprocessing& work, unsigned columns, unsigned rows) {
  const unsigned size = element_size_of(work);
  const bool is_packed = work.vector_width == 1 && work.channel_stride == 1;
  const unsigned lanes = is_packed ? work.channels : work.vector_width;
  return {.across = tiled(work.width, columns, work.column_stride * size),
          .down = tiled(work.height, rows, work.row_stride * size),
          .filter = work.filter,
          .antialias = work.antialias != 0,
          .order = work.order,
          .pad = static_cast<std::uint32_t>(work.pad[0] | work.pad[1] << 8 | work.pad[2] << 16),
          .channels = work.channels,
          .element_size = size,
          .planes = static_cast<unsigned>(divide_up(work.channels, lanes)),
          .lanes = Divisor::of(lanes),
          .plane_stride = work.channel_stride * size};
}

FrameItem pack_item(const tbuf_preprocessing_item* item) {
  const auto narrow = [](std::int32_t value) { return static_cast<std::uint16_t>(value); };
  const tbuf_rect& from = item->source;
  const tbuf_rect& to = item->target;
  FrameItem packed{.to = first_byte(item->to),
                   .format = narrow(item->format),
                   .color = narrow(item->color),
                   .across = {from.width, to.width, narrow(from.x), narrow(to.x)},
                   .down = {from.height, to.height, narrow(from.y), narrow(to.y)}};
  std::ranges::transform(item->planes, packed.planes, first_byte);
  std::ranges::copy(item->pitches, packed.pitches);
  return packed;
}

}  // namespace

FrameLauncher::FrameLauncher(const Context& context)
    : module_(context, frame_kernels_fatbin),
      resident_blocks_(std::uint64_t{resident_blocks} *
                       context.gpu().attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)) {}

std::optional<FrameLauncher::Choice> FrameLauncher::choose(const tbuf_preprocessing& work) const {
  const std::uint64_t taps_across = most_taps(work, &tbuf_rect::width);
  const std::uint64_t taps_down = most_taps(work, &tbuf_rect::height);
  const std::uint64_t taps = std::max(taps_across, taps_down);
  if (!kernels_take(work) || taps > frame_tile_weights) return std::nullopt;
  const Choice windows{windows_, side_for(taps_across), side_for(taps_down)};
  if (convert::clips_rows(work.filter, work.antialias != 0)) return windows;
  if (taps <= 2) {
    const std::uint64_t large_tiles =
        work.item_count * (work.width / pair_tile_side) * (work.height / pair_tile_side);
    const unsigned side = large_tiles >= resident_blocks_ ? pair_tile_side : frame_tile_side;
    return Choice{pairs_, side, side};
  }
  for (const unsigned columns : {frame_tile_side, frame_tile_side / 2}) {
    if (columns <= windows.columns && bands_take(work, columns, taps_across))
      return Choice{bands_, columns, windows.rows};
  }
  return windows;
}

bool FrameLauncher::preprocess(const tbuf_preprocessing& work, const PlaceTable& place,
                               CUstream stream) const {
  const std::optional<Choice> choice = choose(work);
  if (!choice) return false;
  FrameArguments arguments = describe_output(work, choice->columns, choice->rows);
  const std::uint64_t blocks =
      work.item_count * arguments.across.tiles.value * arguments.down.tiles.value;
  if (blocks > max_blocks) return false;

  arguments.results = place({static_cast<const std::byte*>(work.results),
                             std::size_t{256} * work.channels * element_size_of(work)});
  const std::span items(work.items, work.item_count);
  if (items.size() <= FrameArguments::inline_items) {
    std::ranges::transform(items, arguments.items, pack_item);
  } else {
    std::vector<FrameItem> table(items.size());
    std::ranges::transform(items, table.begin(), pack_item);
    arguments.item_table = place(std::as_bytes(std::span(table)));
  }
  launch(choice->kernel, blocks, &arguments, stream);
  return true;
}

}  // namespace tbuf::cuda
