#include "tests/model/view.h"

#include <algorithm>
#include <utility>

namespace tbuf::model {
namespace {

/// Appends the places of a range of the view's dense bytes, in half bytes.
void append_runs(const View& view, Range dense, std::vector<Range>& runs) {
  const std::size_t width = view.bits / 4;
  const std::size_t step = (view.strides[2] == 1 ? view.shape[2] : 1) * width;
  const std::size_t end = std::min(dense.end * 2, view.element_count() * width);
  for (std::size_t at = dense.begin * 2; at < end;) {
    const auto [item, row, column] = view.index_of(at / width);
    const std::size_t item_start = view.lies_apart()
                                       ? view.origins[item] * 2
                                       : view.origins[0] * 2 + item * view.strides[0] * width;
    const std::size_t begin =
        item_start + (row * view.strides[1] + column * view.strides[2]) * width + at % width;
    const std::size_t length = std::min(step - at % step, end - at);
    runs.push_back({begin, begin + length});
    at += length;
  }
}

Operand located(Operand operand) {
  const View& view = operand.view;
  for (const Range dense : operand.dense_ranges) append_runs(view, dense, operand.runs);
  std::vector<Range> bytes;
  bytes.reserve(operand.runs.size() + view.origins.size());
  for (const Range run : operand.runs) bytes.push_back({run.begin / 2, (run.end + 1) / 2});
  operand.bytes = Footprint(bytes);
  if (view.takes_its_gaps()) {
    for (const std::size_t origin : view.origins) bytes.push_back({origin, origin + view.extent()});
  }
  operand.claim = Footprint(std::move(bytes));
  return operand;
}

}  // namespace

Footprint::Footprint(std::vector<Range> ranges) {
  std::ranges::sort(ranges, {}, &Range::begin);
  for (const Range range : ranges) {
    if (ranges_.empty() || ranges_.back().end < range.begin) ranges_.push_back(range);
    ranges_.back().end = std::max(ranges_.back().end, range.end);
  }
}

bool Footprint::overlaps(const Footprint& other) const {
  for (std::size_t i = 0, j = 0; i < ranges_.size() && j < other.ranges_.size();) {
    if (ranges_[i].end <= other.ranges_[j].begin) {
      ++i;
    } else if (other.ranges_[j].end <= ranges_[i].begin) {
      ++j;
    } else {
      return true;
    }
  }
  return false;
}

Footprint Footprint::whole_lines() const {
  std::vector<Range> lines = ranges_;
  for (Range& range : lines) {
    range = {range.begin / line_size * line_size,
             (range.end + line_size - 1) / line_size * line_size};
  }
  return Footprint(std::move(lines));
}

Footprint Footprint::operator|(const Footprint& other) const {
  std::vector<Range> both = ranges_;
  both.insert(both.end(), other.ranges_.begin(), other.ranges_.end());
  return Footprint(std::move(both));
}

View View::of_bytes(std::size_t origin, std::size_t size, Route route) {
  return {{1, 1, size}, {size, size, 1}, 8, route, {origin}};
}

bool View::has_item_in(std::size_t buffer) const {
  return std::ranges::any_of(origins, [&](std::size_t at) { return at / buffer_pitch == buffer; });
}

View::Axes View::index_of(std::size_t element) const {
  return {element / shape[2] / shape[1], element / shape[2] % shape[1], element % shape[2]};
}

std::size_t View::item_size() const {
  const std::size_t item_bits = shape[1] * shape[2] * bits;
  return item_bits % 8 == 0 ? item_bits / 8 : 0;
}

std::size_t View::run_length() const {
  std::size_t length = 1;
  for (const std::size_t axis : {2, 1, 0}) {
    if (shape[axis] > 1 && strides[axis] != length) break;
    length *= shape[axis];
  }
  return length;
}

bool View::takes_its_gaps() const {
  return !is_dense() && (bits < 8 || run_length() * bits / 8 < line_size);
}

std::size_t View::extent() const {
  std::size_t last = 0;
  for (std::size_t axis = lies_apart() ? 1 : 0; axis < shape.size(); ++axis) {
    last += (shape[axis] - 1) * strides[axis];
  }
  return ((last + 1) * bits + 7) / 8;
}

Operand Operand::part(const View& view, std::size_t offset, std::size_t size) {
  return located({view, offset, size, {{offset, offset + size}}});
}

Operand Operand::synced_part(const View& view, std::size_t offset, std::size_t size) {
  if (offset + size > view.item_size()) return part(view, offset, size);
  Operand operand{view, offset, size};
  for (std::size_t item = 0; item < view.shape[0]; ++item) {
    const std::size_t begin = item * view.item_size() + offset;
    operand.dense_ranges.push_back({begin, begin + size});
  }
  return located(std::move(operand));
}

}  // namespace tbuf::model
