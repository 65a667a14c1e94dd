// Which bytes a view names. This is worked out with none of the library's code.
//
// The model gives all buffers one range of addresses, in which buffer i begins at i * buffer_pitch.
#pragma once

#include <array>
#include <cstddef>
#include <vector>

namespace tbuf::model {

inline constexpr std::size_t buffer_pitch = 10 << 10;
/// The size of sim's cache lines, and of the shortest run that the library uses without its gaps.
inline constexpr std::size_t line_size = 64;

struct Range {
  std::size_t begin;
  std::size_t end;

  std::size_t size() const { return end - begin; }
};

/// A set of bytes.
class Footprint {
 public:
  Footprint() = default;
  explicit Footprint(std::vector<Range> ranges);

  /// The ranges ascend, and do not touch.
  const std::vector<Range>& ranges() const { return ranges_; }
  bool overlaps(const Footprint& other) const;
  Footprint whole_lines() const;
  Footprint operator|(const Footprint& other) const;

 private:
  std::vector<Range> ranges_;
};

/// What a view is made from: the buffer that owns the memory, an import of it, or its address.
enum class Route { owner, first_import, second_import, address };

struct View {
  using Axes = std::array<std::size_t, 3>;

  /// A dense row of bytes.
  static View of_bytes(std::size_t origin, std::size_t size, Route route = Route::owner);

  /// The buffer of the first batch item. The others lie in memory of the same device and kind.
  std::size_t buffer() const { return origins.front() / buffer_pitch; }
  bool lies_apart() const { return origins.size() > 1; }
  bool has_item_in(std::size_t buffer) const;
  std::size_t element_count() const { return shape[0] * shape[1] * shape[2]; }
  Axes index_of(std::size_t element) const;

  /// These count dense bytes. An item's size is 0 if items begin inside a byte.
  std::size_t size() const { return (element_count() * bits + 7) / 8; }
  std::size_t item_size() const;

  /// How many elements follow one another with no gap, in the order of their indices.
  std::size_t run_length() const;
  bool is_dense() const { return run_length() == element_count(); }
  /// Whether the library may read and write the gaps along with the elements.
  bool takes_its_gaps() const;
  /// The bytes from an origin to the last element that is counted from it.
  std::size_t extent() const;

  Axes shape{};
  Axes strides{};  ///< In elements.
  std::size_t bits = 8;
  Route route = Route::owner;
  std::vector<std::size_t> origins{};  ///< One address, or one for each batch item.
};

/// The part of a view that a step uses: `size` dense bytes from `offset`.
struct Operand {
  static Operand whole(const View& view) { return part(view, 0, view.size()); }
  static Operand part(const View& view, std::size_t offset, std::size_t size);
  /// As a sync takes a range: one that fits in a batch item applies to every item.
  static Operand synced_part(const View& view, std::size_t offset, std::size_t size);

  bool empty() const { return size == 0; }
  bool is_whole() const { return size == view.size(); }

  View view;
  std::size_t offset = 0;
  std::size_t size = 0;

  std::vector<Range> dense_ranges{};
  std::vector<Range> runs{};  ///< Where those lie, in order. Addresses here count half bytes.
  Footprint bytes{};          ///< The bytes that hold the runs.
  Footprint claim{};          ///< Those, and the gaps that the library may use along with them.
};

}  // namespace tbuf::model
