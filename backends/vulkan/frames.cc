#include "backends/vulkan/frames.h"

#include <algorithm>
#include <map>

#include "backends/vulkan/block.h"
#include "tbuf/convert/frame_arithmetic.h"

namespace tbuf::vulkan {
namespace {

using Item = tbuf_preprocessing_item;

// preprocess.comp has these too.
static_assert(convert::weight_bits == 14 && convert::fraction_bits == 6 &&
              convert::product_bits == 4);

/// One thread reads all the source pixels of an output pixel, and drivers end a thread that loops
/// for long. lavapipe does so silently, after 65,535 rounds in all.
constexpr std::uint64_t max_taps_of_a_pixel = 8192;

/// No output pixel blends more source pixels than this along an axis.
uint most_taps(const tbuf_preprocessing& work, int from, int to) {
  const int filter_width = work.filter == TBUF_FILTER_BICUBIC ? 4 : 2;
  if (work.antialias == 0 || from <= to) return filter_width;
  return std::min(from, divide_up(filter_width * from, to));
}

/// The most words that an item adds to a table.
std::uint64_t words_of(const tbuf_preprocessing& work, const Item& item) {
  const auto along = [&](int from, int to) {
    return std::uint64_t{2 + most_taps(work, from, to)} * to;
  };
  return sizeof(FrameItem) / 4 + along(item.source.width, item.target.width) +
         along(item.source.height, item.target.height);
}

constexpr std::size_t header_words = (frame_arguments_offset + sizeof(FrameArguments)) / 4;

/// A later library may have formats and filters that the shader does not know.
bool shader_takes(const tbuf_preprocessing& work, const Item& item) {
  const auto is_reached = [](const tbuf_span* plane) {
    return plane == nullptr || shaders_reach(slice_of(*plane), 8);
  };
  const std::uint64_t taps = std::uint64_t{most_taps(work, item.source.width, item.target.width)} *
                             most_taps(work, item.source.height, item.target.height);
  return work.filter <= TBUF_FILTER_BICUBIC && work.order <= TBUF_ORDER_BGR &&
         work.dtype <= TBUF_FLOAT8_E5M2 && item.format <= TBUF_PIXELS_BGRA &&
         item.color <= TBUF_COLOR_BT709_FULL && std::ranges::all_of(item.planes, is_reached) &&
         shaders_reach(slice_of(*item.to), convert::width_of(work.dtype)) &&
         taps <= max_taps_of_a_pixel && header_words + words_of(work, item) <= Table::max_words;
}

/// Fills in how the components become the output's channels.
void describe_color(const tbuf_preprocessing& work, const Item& item, FrameItem& packed) {
  const bool is_reversed = work.channels == 3 && work.order == TBUF_ORDER_BGR;
  if (convert::is_yuv(item.format)) {
    const convert::YuvFactors yuv = convert::yuv_factors(item.color);
    constexpr int grey = 128 << convert::fraction_bits;
    const int rows[3][3] = {
        {yuv.y, 0, yuv.red_v}, {yuv.y, yuv.green_u, yuv.green_v}, {yuv.y, yuv.blue_u, 0}};
    packed.mixes = 1;
    std::ranges::copy(std::array{yuv.black, grey, grey}, packed.origins);
    for (int c = 0; c < 3; ++c)
      std::ranges::copy(rows[is_reversed ? 2 - c : c], &packed.factors[3 * c]);
  } else if (packed.component_count == 3 && work.channels == 1) {
    packed.mixes = 1;
    for (int k = 0; k < 3; ++k) packed.factors[k] = convert::luma_factor(k);
  } else if (packed.component_count == 3 && is_reversed) {
    std::swap(packed.components[0], packed.components[2]);
  }
}

/// As many of a batch's items as one table holds.
class FrameLaunch {
 public:
  explicit FrameLaunch(const tbuf_preprocessing& work) : work_(work) {
    table_.append(std::span(static_cast<const std::byte*>(work.results),
                            work.channels * 256 * convert::width_of(work.dtype) / 8));
    table_.words.resize(header_words);
  }

  bool has_room_for(const Item& item) const {
    const std::size_t used = table_.words.size() + items_.size() * sizeof(FrameItem) / 4;
    return used + words_of(work_, item) <= Table::max_words;
  }

  void add(const Item& item) {
    const tbuf_rect& from = item.source;
    const tbuf_rect& to = item.target;
    FrameItem packed{.to = split_address(slice_of(*item.to).address()),
                     .across = axis(from.x, from.width, to.x, to.width),
                     .down = axis(from.y, from.height, to.y, to.height),
                     .component_count = static_cast<uint>(
                         convert::components_needed(item.format, work_.channels))};
    include(written_, slice_of(*item.to).written());
    for (uint k = 0; k < packed.component_count; ++k) {
      const convert::Component at = convert::component_of(item.format, k);
      const Slice plane = slice_of(*item.planes[at.plane]);
      include(read_, plane.read());
      packed.components[k] = {split_address(plane.address() + at.offset),
                              static_cast<uint>(item.pitches[at.plane]), static_cast<uint>(at.step),
                              static_cast<uint>(at.x_shift), static_cast<uint>(at.y_shift)};
    }
    describe_color(work_, item, packed);
    items_.push_back(packed);
  }

  void queue(Launcher& launcher) {
    const auto word = [](std::int64_t value) { return static_cast<uint>(value); };
    const FrameArguments arguments{
        .width = word(work_.width),
        .height = word(work_.height),
        .channels = word(work_.channels),
        .element_width = word(convert::width_of(work_.dtype)),
        .vector_width = word(work_.vector_width),
        .row_stride = word(work_.row_stride),
        .column_stride = word(work_.column_stride),
        .channel_stride = word(work_.channel_stride),
        .clips_rows = convert::clips_rows(work_.filter, work_.antialias != 0) ? 1U : 0U,
        .pad = {work_.pad[0], work_.pad[1], work_.pad[2]},
        .items = table_.append<FrameItem>(items_)};
    table_.put(frame_arguments_offset / 4, arguments);
    launcher.launch({Launcher::Program::preprocess, table_, arguments.width * arguments.height,
                     word(std::ssize(items_)), read_, written_});
  }

 private:
  static_assert(Table::max_words * 4 / sizeof(FrameItem) <= Shader::max_groups);

  static void include(Touch& all, const Touch& part) {
    all = {std::min(all.begin, part.begin), std::max(all.end, part.end), part.writes,
           all.has_aliases || part.has_aliases};
  }

  /// Axes with the same two sizes share their taps.
  FrameAxis axis(uint source_start, int from, uint target_start, int to) {
    const uint size = 2 + most_taps(work_, from, to);
    const auto [entry, is_new] = taps_.try_emplace({from, to}, table_.words.size());
    if (is_new) table_.words.resize(entry->second + size * to);
    for (int pixel = 0; is_new && pixel < to; ++pixel) {
      convert::Taps taps(work_.filter, work_.antialias != 0, from, to, pixel);
      std::uint32_t* const words = &table_.words[entry->second + size * pixel];
      words[0] = taps.first();
      words[1] = taps.count();
      std::generate_n(words + 2, taps.count(), [&] { return taps.next_weight(); });
    }
    return {source_start, target_start, static_cast<uint>(to), entry->second, size};
  }

  const tbuf_preprocessing& work_;
  Table table_;
  std::vector<FrameItem> items_;
  std::map<std::pair<int, int>, uint> taps_;
  Touch read_{.begin = UINT64_MAX};
  Touch written_{.begin = UINT64_MAX};
};

}  // namespace

bool queue_preprocessing(Launcher& launcher, const tbuf_preprocessing& work) {
  const std::span items(work.items, work.item_count);
  if (!std::ranges::all_of(items, [&](const Item* item) { return shader_takes(work, *item); })) {
    return false;
  }
  for (auto next = items.begin(); next != items.end();) {
    FrameLaunch launch(work);
    while (next != items.end() && launch.has_room_for(**next)) launch.add(**next++);
    launch.queue(launcher);
  }
  return true;
}

}  // namespace tbuf::vulkan
