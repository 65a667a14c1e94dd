#include "core/frame/host/resizer.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "core/frame/planes.h"

namespace tbuf::frame {
namespace {

constexpr int taps_in_chunk = 8;

/// Room for a row of scratch memory, in whole cache lines.
std::size_t padded(int elements) { return (elements + slack + 31) / 32 * std::size_t{32}; }

}  // namespace

Resizer::Shape::Shape(const tbuf_preprocessing& work, const tbuf_preprocessing_item& item,
                      const Kernels& kernels)
    : kernels(&kernels),
      format(item.format),
      components(convert::components_needed(item.format, work.channels)),
      filter(work.filter),
      antialias(work.antialias != 0),
      x(item.source.x),
      y(item.source.y),
      from_width(item.source.width),
      from_height(item.source.height),
      to_width(item.target.width),
      to_height(item.target.height) {}

void Resizer::prepare(const Shape& shape) {
  if (shape == shape_) return;
  shape_ = shape;
  // Running out of memory must not leave half-made tables that pass for this shape's.
  try {
    columns_[0].fill(shape.filter, shape.antialias, shape.x, shape.from_width, shape.to_width);
    rows_[0].fill(shape.filter, shape.antialias, shape.y, shape.from_height, shape.to_height);
    group_components();
    const std::span groups(groups_.data(), group_count_);
    // Even with two taps, a cubic's weight may be negative.
    const int limit = shape.filter == TBUF_FILTER_BICUBIC ? 1 : 2;
    uses_pairs_ = !clips_rows() &&
                  std::max(columns_[0].most_taps(), rows_[0].most_taps()) <= limit &&
                  groups.front().row_size >= block_bytes && groups.back().row_size >= block_bytes;
    if (!uses_pairs_ && groups.back().first.x_shift != 0) columns_[1].fill_halved(columns_[0]);
    if (!uses_pairs_ && groups.back().first.y_shift != 0) rows_[1].fill_halved(rows_[0]);
    for (ComponentGroup& group : groups) {
      if (!uses_pairs_) {
        tabulate_columns(group);
      } else if (!tabulate_pairs(group, 1) && !tabulate_pairs(group, 2)) {
        tabulate_pairs(group, 4);
      }
    }
  } catch (...) {
    shape_ = {};
    throw;
  }
}

void Resizer::group_components() {
  group_count_ = 0;
  for (int index = 0; index < shape_.components; ++index) {
    const convert::Component at = convert::component_of(shape_.format, index);
    ComponentGroup* group = index == 0 ? nullptr : &groups_[group_count_ - 1];
    if (group == nullptr || group->first.plane != at.plane || group->first.step != at.step) {
      group = &groups_[group_count_++];
      group->first = at;
      group->count = group->spacing = 0;
      const Rect source{shape_.x, shape_.y, shape_.from_width, shape_.from_height};
      group->row_size = bytes_of(shape_.format, at.plane, source).width;
    }
    group->indices[group->count++] = index;
    if (group->count == 2) group->spacing = std::abs(at.offset - group->first.offset);
    if (at.offset < group->first.offset) {
      group->first = at;
      std::rotate(group->indices.begin(), group->indices.begin() + group->count - 1,
                  group->indices.begin() + group->count);
    }
  }
}

// The tables fill whole pairs of vectors. The pixels past the end repeat the last one.
int Resizer::quad_count() const {
  const int step = 2 * shape_.kernels->blocks;
  return ((shape_.to_width + 3) / 4 + step - 1) / step * step;
}

bool Resizer::tabulate_pairs(ComponentGroup& group, int windows) const {
  constexpr std::uint8_t gives_zero = 0x80;
  const TapTable& columns = columns_[0];
  const int blocks = shape_.kernels->blocks;
  const std::size_t quads = quad_count();
  const int pixels_in_window = 4 / windows;
  const int shuffles = shuffles_for(windows);
  const int reach = (group.count - 1) * group.spacing;
  const convert::Component at = group.first;
  const auto byte_of = [at](int pixel) { return (pixel >> at.x_shift) * at.step + at.offset; };
  group.starts.resize(quads * windows);
  group.shuffles.assign(quads * shuffles * block_bytes, gives_zero);
  group.weights.resize(quads * 8);
  for (int quad = 0; std::cmp_less(quad, quads); ++quad) {
    const QuadSlot slot(quad, blocks);
    std::int16_t* weights = &group.weights[(slot.vector * blocks + slot.block) * 8];
    std::array<int, 8> taps;
    for (int lane = 0; lane < 8; lane += 2) {
      const int x = std::min(4 * quad + lane / 2, shape_.to_width - 1);
      taps[lane] = byte_of(columns.first(x));
      taps[lane + 1] = byte_of(columns.last(x));
      weights[lane] = columns.weights(x)[0];
      weights[lane + 1] = static_cast<std::int16_t>((1 << convert::weight_bits) - weights[lane]);
    }
    for (int window = 0; window < windows; ++window) {
      const int first_lane = 2 * pixels_in_window * window;
      const auto [lowest, highest] =
          std::ranges::minmax(std::span(taps).subspan(first_lane, 2 * pixels_in_window));
      const int start = std::min(lowest, group.row_size - block_bytes);
      if (highest + reach - start >= block_bytes) return false;
      group.starts[(slot.vector * windows + window) * blocks + slot.block] = start;
      const int vector = slot.vector * shuffles + window / windows_in_shuffle;
      std::uint8_t* shuffle = &group.shuffles[(vector * blocks + slot.block) * block_bytes];
      const int first_index = window % windows_in_shuffle * block_bytes;
      for (int lane = first_lane; lane < first_lane + 2 * pixels_in_window; ++lane) {
        shuffle[2 * lane + tap_byte] = static_cast<std::uint8_t>(first_index + taps[lane] - start);
      }
    }
  }
  const PairTaps in_one_row = columns.most_taps() == 1 ? PairTaps::one : PairTaps::row;
  group.pair_kernels = {shape_.kernels->blend_pairs(group.count, windows, in_one_row),
                        shape_.kernels->blend_pairs(group.count, windows, PairTaps::square)};
  return true;
}

void Resizer::tabulate_columns(ComponentGroup& group) const {
  const TapTable& columns = columns_[group.first.x_shift];
  const std::size_t blocks = shape_.kernels->blocks;
  const std::size_t pixels = 4 * quad_count();
  group.chunks = (columns.most_taps() + taps_in_chunk - 1) / taps_in_chunk;
  group.starts.assign(pixels, 0);
  group.weights.assign(pixels * group.chunks * taps_in_chunk, 0);
  for (int x = 0; x < shape_.to_width; ++x) {
    const QuadSlot slot(x / 4, shape_.kernels->blocks);
    group.starts[(slot.vector * 4 + x % 4) * blocks + slot.block] = columns.first(x);
    const std::span<const std::int16_t> weights = columns.weights(x);
    for (std::size_t tap = 0; tap < weights.size(); ++tap) {
      const std::size_t chunk = slot.vector * group.chunks + tap / taps_in_chunk;
      const std::size_t block = (chunk * 4 + x % 4) * blocks + slot.block;
      group.weights[block * taps_in_chunk + tap % taps_in_chunk] = weights[tap];
    }
  }
}

std::size_t Resizer::component_pitch() const { return padded(shape_.to_width); }

// The last pixel has as many chunks as the one with the most taps.
std::size_t Resizer::source_pitch() const {
  return padded(shape_.x + shape_.from_width + columns_[0].most_taps());
}

// It holds the three results. Two passes add a blended row of up to four values a pixel, and the
// four rows that it is dealt out to. Clipping adds a ring of resized source rows for each
// component.
std::size_t Resizer::scratch_size() const {
  const std::size_t slots = clips_rows() ? rows_[0].most_taps() : 0;
  return 3 * (1 + slots) * component_pitch() + (uses_pairs_ ? 0 : 8 * source_pitch());
}

[[gnu::flatten]] ComponentRows Resizer::resize_row(const HostItem& item, int y, bool continues,
                                                   std::int16_t* scratch) const {
  for (const ComponentGroup& group : std::span(groups_.data(), group_count_)) {
    if (uses_pairs_) {
      blend_pairs(group, item, y, continues, scratch);
    } else if (clips_rows()) {
      blend_clipped_rows(group, item, y, continues, scratch);
    } else {
      const TapTable& rows = rows_[group.first.y_shift];
      blend_in_two_passes(group, item, rows.first(y), rows.weights(y), scratch, scratch,
                          component_pitch());
    }
  }
  const std::size_t pitch = shape_.components == 1 ? 0 : component_pitch();
  return {scratch, scratch + pitch, scratch + 2 * pitch};
}

void Resizer::blend_pairs(const ComponentGroup& group, const HostItem& item, int y, bool continues,
                          std::int16_t* to) const {
  const TapTable& rows = rows_[0];
  const std::uint8_t* plane = item.planes[group.first.plane];
  const auto offset_of = [&](int row) {
    return static_cast<std::ptrdiff_t>((row >> group.first.y_shift) *
                                       item.work.pitches[group.first.plane]);
  };
  const std::ptrdiff_t upper = offset_of(rows.first(y));
  const std::ptrdiff_t lower = offset_of(rows.last(y));
  // Neighbouring output rows often take their chroma from the same single row.
  if (continues && offset_of(rows.first(y - 1)) == lower && upper == lower &&
      offset_of(rows.last(y - 1)) == lower) {
    return;
  }
  const int next = std::min(y + 1, shape_.to_height - 1);
  const auto row_of = [&](int i) { return to + group.indices[i] * component_pitch(); };
  const PairRow row{.upper = plane + upper,
                    .lower = plane + lower,
                    .lower_weight = rows.weights(y).back(),
                    .upper_ahead = offset_of(rows.first(next)) - upper,
                    .lower_ahead = offset_of(rows.last(next)) - lower,
                    .starts = group.starts.data(),
                    .shuffles = group.shuffles.data(),
                    .weights = group.weights.data(),
                    .spacing = group.spacing,
                    .to = {row_of(0), row_of(1), row_of(2)},
                    .width = shape_.to_width};
  group.pair_kernels[upper == lower ? 0 : 1](row);
}

void Resizer::blend_in_two_passes(const ComponentGroup& group, const HostItem& item, int first,
                                  std::span<const std::int16_t> weights, std::int16_t* scratch,
                                  std::int16_t* to, std::size_t pitch) const {
  const Kernels& kernels = *shape_.kernels;
  const convert::Component& at = group.first;
  std::int16_t* const blended = scratch + 3 * component_pitch();
  std::int16_t* const dealt = at.step == 1 ? blended : blended + 4 * source_pitch();
  // The chroma of packed YUV finds its row already blended, unless the luma went through several.
  if (&group == groups_.data() || at.plane != 0 || clips_rows()) {
    const std::size_t plane_pitch = item.work.pitches[at.plane];
    kernels.blend_rows(item.planes[at.plane] + first * plane_pitch, plane_pitch, weights,
                       group.row_size, blended);
  }
  if (at.step > 1) {
    kernels.deinterleave(blended, at.step, group.row_size / at.step, dealt, source_pitch());
  }
  const ColumnTable table{group.starts.data(), group.weights.data(), group.chunks};
  for (int i = 0; i < group.count; ++i) {
    kernels.blend_columns(dealt + (at.offset + i * group.spacing) * source_pitch(), table,
                          shape_.to_width, to + group.indices[i] * pitch);
  }
}

// Each source row is resized alone into the ring, where the next output row finds it again.
void Resizer::blend_clipped_rows(const ComponentGroup& group, const HostItem& item, int y,
                                 bool continues, std::int16_t* scratch) const {
  static constexpr std::array<std::int16_t, 1> whole{1 << convert::weight_bits};
  const TapTable& rows = rows_[group.first.y_shift];
  const int slots = rows_[0].most_taps();
  const std::size_t pitch = component_pitch();
  std::int16_t* const rings = scratch + 3 * pitch + 8 * source_pitch();
  for (int row = rows.first(y); row <= rows.last(y); ++row) {
    if (continues && row >= rows.first(y - 1) && row <= rows.last(y - 1)) continue;
    blend_in_two_passes(group, item, row, whole, scratch, rings + row % slots * pitch,
                        slots * pitch);
  }
  for (const int index : std::span(group.indices.data(), group.count)) {
    shape_.kernels->blend_clipped(rings + index * pitch * slots, pitch, slots,
                                  rows.first(y) % slots, rows.weights(y), shape_.to_width,
                                  scratch + index * pitch);
  }
}

}  // namespace tbuf::frame
