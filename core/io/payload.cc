#include "core/io/payload.h"

#include <algorithm>
#include <functional>
#include <numeric>

namespace tbuf {
namespace {

using Sizes = std::vector<std::int64_t>;

constexpr std::size_t chunk_size = 4 << 20;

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
  PayloadReader(const InputFile& file, const StoredTensor& stored, TensorBuffer& to)
      : file_(file),
        stored_(stored),
        to_(to),
        unit_(std::max(bit_width(*stored.dtype) / 8, 1)),
        chunk_(std::min(stored.size, chunk_size)) {
    if (stored.unpacked) to.fill_bytes(0);
  }

  void read_row_major() {
    for (std::uint64_t done = 0; done < stored_.size; done += chunk_.size()) {
      const auto part = std::span(chunk_).first(std::min(chunk_.size(), stored_.size - done));
      fetch(done / unit_, part);
      store(done / unit_, part);
    }
  }

  void read_column_major() {
    const Sizes& shape = stored_.shape;
    const Sizes tile = choose_tile(shape, static_cast<std::int64_t>(chunk_.size() / unit_));
    std::vector<std::byte> transposed(chunk_.size());
    Tile box{Sizes(shape.size()), tile};
    do {
      for (std::size_t axis = 0; axis < shape.size(); ++axis) {
        box.extent[axis] = std::min(tile[axis], shape[axis] - box.start[axis]);
      }
      for_each_run(reversed(shape), {reversed(box.start), reversed(box.extent)},
                   [&](std::size_t first, std::size_t done, std::size_t count) {
                     fetch(first, std::span(chunk_).subspan(done * unit_, count * unit_));
                   });
      transpose(box.extent, transposed);
      for_each_run(shape, box, [&](std::size_t first, std::size_t done, std::size_t count) {
        store(first, std::span(transposed).subspan(done * unit_, count * unit_));
      });
    } while (advance(box.start, shape.size(), tile, shape));
  }

 private:
  void fetch(std::uint64_t first, std::span<std::byte> units) const {
    file_.read(stored_.offset + first * unit_, units, "data");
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

  const InputFile& file_;
  const StoredTensor& stored_;
  TensorBuffer& to_;
  std::size_t unit_;
  std::vector<std::byte> chunk_;
};

}  // namespace

void read_payload(const InputFile& file, const StoredTensor& stored, TensorBuffer& to) {
  if (stored.size == 0) return;
  PayloadReader reader(file, stored, to);
  if (stored.column_major && stored.shape.size() > 1) return reader.read_column_major();
  reader.read_row_major();
}

void write_payload(AtomicFile& file, TensorBuffer& from) {
  const TensorDesc& desc = *from.get_tensor();
  if (desc.get_format() != Format::linear) {
    const auto linear = TensorBuffer::create(desc.with_format(Format::linear), Device::open("cpu"));
    TensorBuffer::copy_tensor_buffer(&from, linear.get());
    return write_payload(file, *linear);
  }
  const std::size_t size = desc.get_data_size();
  const bool ends_in_half_byte = desc.get_element_num() * bit_width(desc.get_dtype()) % 8 != 0;
  std::vector<std::byte> chunk(std::min(size, chunk_size));
  for (std::size_t done = 0; done < size; done += chunk.size()) {
    const auto part = std::span(chunk).first(std::min(chunk.size(), size - done));
    from.copy_to_host(0, part.data(), part.size(), done);
    if (ends_in_half_byte && done + part.size() == size) part.back() &= std::byte{15};
    file.write(part);
  }
}

}  // namespace tbuf
