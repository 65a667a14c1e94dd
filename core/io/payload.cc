#include "core/io/payload.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <utility>

#include "core/io/chunks.h"

namespace tbuf {
namespace {

using Sizes = std::vector<std::int64_t>;

std::int64_t product(const Sizes& sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), std::int64_t{1}, std::multiplies());
}

Sizes reversed(const Sizes& sizes) { return {sizes.rbegin(), sizes.rend()}; }

/// Part of an array: where it begins, and its size on each axis.
struct Tile {
  Sizes start;
  Sizes extent;
};

/// Steps through the first `rank` axes in row-major order. False after the last position.
bool advance(Sizes& index, std::size_t rank, const Sizes& step, const Sizes& end) {
  for (std::size_t axis = rank; axis-- > 0;) {
    index[axis] += step[axis];
    if (index[axis] < end[axis]) return true;
    index[axis] = 0;
  }
  return false;
}

/// Visits the box's contiguous runs in a row-major array: (first in the array, in the box, count).
template <class Visit>
void for_each_run(const Sizes& shape, const Tile& box, const Visit& visit) {
  std::size_t outer = shape.size() - 1;
  std::int64_t count = box.extent[outer];
  while (outer > 0 && box.extent[outer] == shape[outer]) count *= box.extent[--outer];
  const Sizes ones(shape.size(), 1);
  Sizes index(shape.size());
  std::int64_t done = 0;
  do {
    std::int64_t first = 0;
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      first = first * shape[axis] + box.start[axis] + index[axis];
    }
    visit(first, std::exchange(done, done + count), count);
  } while (advance(index, outer, ones, box.extent));
}

/// The largest box that begins at element `first` of a row-major array, is one run in it, and has
/// at most `count` elements.
Tile box_at(const Sizes& shape, std::int64_t first, std::int64_t count) {
  Tile box{Sizes(shape.size()), Sizes(shape.size(), 1)};
  bool takes_whole_rows = true;
  for (std::size_t axis = shape.size(); axis-- > 0; first /= shape[axis]) {
    box.start[axis] = first % shape[axis];
    if (!takes_whole_rows) continue;
    box.extent[axis] = std::min(shape[axis] - box.start[axis], count / product(box.extent));
    takes_whole_rows = box.extent[axis] == shape[axis];
  }
  return box;
}

/// A box of at most `capacity` elements that is long at both ends, so that it has long runs both
/// in a column-major file and in a row-major buffer.
Sizes choose_tile(const Sizes& shape, std::int64_t capacity) {
  Sizes tile(shape.size(), 1);
  const auto grow = [&](std::size_t axis, std::int64_t limit) {
    tile[axis] = std::clamp(limit / (product(tile) / tile[axis]), tile[axis], shape[axis]);
    return tile[axis] == shape[axis];
  };
  constexpr std::int64_t file_run = 1024;
  std::size_t axis = 0;
  while (axis < shape.size() && grow(axis, file_run)) ++axis;
  axis = shape.size();
  while (axis > 0 && grow(axis - 1, capacity)) --axis;
  return tile;
}

template <class Word>
void swap_bytes(std::span<std::byte> bytes) {
  for (auto word = bytes.begin(); word != bytes.end(); word += sizeof(Word)) {
    std::reverse(word, word + sizeof(Word));
  }
}

/// Works in units: whole elements, or bytes of packed ones.
class PayloadReader {
 public:
  PayloadReader(const ByteSource& bytes, const StoredTensor& stored, TensorBuffer& to)
      : bytes_(bytes),
        stored_(stored),
        to_(to),
        unit_(std::max(bit_width(*stored.dtype) / 8, 1)),
        size_(stored.unpacked ? to.get_tensor()->get_element_num()
                              : to.get_tensor()->get_data_size()),
        chunk_(std::min(size_, chunk_size)) {
    if (stored.unpacked) to.fill_bytes(0);
  }

  void read_row_major(std::uint64_t first_element) {
    const bool is_packed = bit_width(*stored_.dtype) == 4 && !stored_.unpacked;
    const std::uint64_t first = is_packed ? first_element / 2 : first_element;
    for (std::size_t done = 0; done < size_; done += chunk_.size()) {
      const auto part = std::span(chunk_).first(std::min(chunk_.size(), size_ - done));
      bytes_.read(stored_.offset + first * unit_ + done, part, "data");
      make_little_endian(part);
      store(done / unit_, part);
    }
  }

  void read_column_major(std::int64_t first) {
    const auto count = static_cast<std::int64_t>(size_ / unit_);
    for (std::int64_t done = 0; done < count;) {
      const Tile box = box_at(stored_.shape, first + done, count - done);
      read_box(box, done);
      done += product(box.extent);
    }
  }

 private:
  /// Stores a box of a column-major tensor in row-major order, from unit `place` of the buffer.
  void read_box(const Tile& box, std::size_t place) {
    const Sizes step = choose_tile(box.extent, static_cast<std::int64_t>(chunk_.size() / unit_));
    std::vector<std::byte> transposed(product(step) * unit_);
    Tile tile{Sizes(step.size()), step};
    Sizes start_in_file(step.size());
    ReadWindow window(bytes_);
    do {
      for (std::size_t axis = 0; axis < step.size(); ++axis) {
        tile.extent[axis] = std::min(step[axis], box.extent[axis] - tile.start[axis]);
        start_in_file[axis] = box.start[axis] + tile.start[axis];
      }
      for_each_run(reversed(stored_.shape), {reversed(start_in_file), reversed(tile.extent)},
                   [&](std::size_t first, std::size_t done, std::size_t count) {
                     window.read(stored_.offset + first * unit_,
                                 std::span(chunk_).subspan(done * unit_, count * unit_));
                   });
      make_little_endian(std::span(chunk_).first(product(tile.extent) * unit_));
      transpose(tile.extent, transposed);
      for_each_run(box.extent, tile, [&](std::size_t first, std::size_t done, std::size_t count) {
        store(place + first, std::span(transposed).subspan(done * unit_, count * unit_));
      });
    } while (advance(tile.start, step.size(), step, box.extent));
  }

  void make_little_endian(std::span<std::byte> units) const {
    if (!stored_.big_endian) return;
    if (unit_ == 2) swap_bytes<std::uint16_t>(units);
    if (unit_ == 4) swap_bytes<std::uint32_t>(units);
    if (unit_ == 8) swap_bytes<std::uint64_t>(units);
  }

  void store(std::uint64_t first, std::span<const std::byte> units) const {
    if (!stored_.unpacked) return to_.copy_from_host(0, units.data(), units.size(), first * unit_);
    // Either end may share its byte with another run.
    std::vector<std::byte> packed((first % 2 + units.size() + 1) / 2);
    to_.copy_to_host(0, packed.data(), packed.size(), first / 2);
    for (std::size_t place = first % 2; const std::byte unit : units) {
      packed[place / 2] |= (unit & std::byte{15}) << (place % 2 * 4);
      ++place;
    }
    to_.copy_from_host(0, packed.data(), packed.size(), first / 2);
  }

  void transpose(const Sizes& extent, std::span<std::byte> to) const {
    // As integers, so that every bit of a NaN survives.
    const DType dtype = unit_ == 1   ? DType::uint8
                        : unit_ == 2 ? DType::uint16
                        : unit_ == 4 ? DType::uint32
                                     : DType::uint64;
    const TensorDesc tile(stored_.name, extent, dtype);
    Sizes strides(extent.size());
    std::exclusive_scan(extent.begin(), extent.end(), strides.begin(), std::int64_t{1},
                        std::multiplies());
    TensorBuffer::copy_tensor_buffer(
        TensorBuffer::wrap_host(tile.with_strides(strides), chunk_.data()).get(),
        TensorBuffer::wrap_host(tile, to.data()).get());
  }

  const ByteSource& bytes_;
  const StoredTensor& stored_;
  TensorBuffer& to_;
  std::size_t unit_;
  std::size_t size_;  ///< The bytes that the file has for the buffer's elements.
  std::vector<std::byte> chunk_;
};

}  // namespace

void read_payload(const StoredTensor& stored, std::size_t first, TensorBuffer& to) {
  if (to.get_tensor()->get_element_num() == 0) return;
  if (!stored.column_major || stored.shape.size() <= 1) {
    return PayloadReader(*stored.bytes, stored, to).read_row_major(first);
  }
  const auto copy = stored.bytes->copy_for_scattered_reads();
  PayloadReader(copy ? *copy : *stored.bytes, stored, to)
      .read_column_major(static_cast<std::int64_t>(first));
}

}  // namespace tbuf
