#pragma once

#include <array>
#include <boost/align/aligned_allocator.hpp>
#include <vector>

#include "core/frame/host/tap_table.h"
#include "core/frame/simd/kernels.h"

namespace tbuf::frame {

/// It begins on a cache line, so that no load of a vector from it straddles two.
template <class T>
using AlignedVector = std::vector<T, boost::alignment::aligned_allocator<T, 64>>;

/// An item with pointers in place of its spans.
struct HostItem {
  tbuf_preprocessing_item work;
  std::array<const std::uint8_t*, TBUF_MAX_PLANES> planes{};
  std::byte* to = nullptr;
};

/// Resizes an item's components one output row at a time, from tables that it makes once. Threads
/// may share it once it is prepared. Preparing it again reuses its memory.
class Resizer {
 public:
  /// All that the tables depend on.
  struct Shape {
    Shape() = default;
    Shape(const tbuf_preprocessing& work, const tbuf_preprocessing_item& item,
          const Kernels& kernels);
    bool operator==(const Shape&) const = default;

    const Kernels* kernels = nullptr;
    tbuf_pixel_format format = 0;
    int components = 0;
    tbuf_filter filter = 0;
    bool antialias = false;
    int x = 0, y = 0, from_width = 0, from_height = 0, to_width = 0, to_height = 0;
  };

  const Shape& shape() const { return shape_; }
  void prepare(const Shape& shape);

  /// The elements of scratch memory that `resize_row` needs.
  std::size_t scratch_size() const;

  /// Returns row `y` of the target, which lies in `scratch`. The item has the prepared shape.
  /// `continues` says that the last use of `scratch` was for this item's row `y - 1`.
  ComponentRows resize_row(const HostItem& item, int y, bool continues,
                           std::int16_t* scratch) const;

 private:
  /// Components that lie at even distances in one plane, and are sampled alike.
  struct ComponentGroup {
    convert::Component first;  // The one at the lowest offset.
    int count;
    int spacing;
    std::array<int, 3> indices{};  // Of the components, by ascending offset.
    int row_size;                  // In bytes.

    // The tables of a PairRow or of a ColumnTable.
    std::vector<std::int32_t> starts;
    AlignedVector<std::uint8_t> shuffles;
    AlignedVector<std::int16_t> weights;
    int chunks;
    std::array<Kernels::PairKernel, 2> pair_kernels;  // For one row, and for two.
  };

  void group_components();
  /// False if some window cannot hold its pixels' taps.
  bool tabulate_pairs(ComponentGroup& group, int windows) const;
  void tabulate_columns(ComponentGroup& group) const;
  int quad_count() const;
  std::size_t component_pitch() const;
  std::size_t source_pitch() const;

  void blend_pairs(const ComponentGroup& group, const HostItem& item, int y, bool continues,
                   std::int16_t* to) const;
  /// Blends source rows from `first`, and then the columns. `to` has rows `pitch` apart.
  void blend_in_two_passes(const ComponentGroup& group, const HostItem& item, int first,
                           std::span<const std::int16_t> weights, std::int16_t* scratch,
                           std::int16_t* to, std::size_t pitch) const;
  void blend_clipped_rows(const ComponentGroup& group, const HostItem& item, int y, bool continues,
                          std::int16_t* scratch) const;
  bool clips_rows() const { return convert::clips_rows(shape_.filter, shape_.antialias); }

  Shape shape_;
  // Each is for pixels, and then for the chroma samples that pairs of them share.
  std::array<TapTable, 2> columns_;
  std::array<TapTable, 2> rows_;
  std::array<ComponentGroup, 3> groups_;
  int group_count_ = 0;
  bool uses_pairs_ = false;
};

}  // namespace tbuf::frame
