#include "core/memory/placement.h"

#include "core/base/text.h"
#include "core/stream/dependency_tracker.h"

namespace tbuf::detail {

Placement Placement::allocate(const TensorDesc& desc, const DeviceRef& device, MemoryKind kind,
                              const std::shared_ptr<NativeStream>& stream) {
  Placement placement{desc, {}};
  placement.pieces.push_back(
      {Memory::allocate(device, placement.name(), desc.get_storage_size(), kind, stream)});
  return placement;
}

std::size_t Placement::piece_size() const {
  const Geometry& layout = geometry();
  if (!lies_apart() || layout.storage_size == 0) return layout.storage_size;
  return layout.storage_size - layout.bytes((layout.batch - 1) * layout.item_stride);
}

Span Placement::piece_span(std::size_t index) const {
  const Piece& piece = pieces[index];
  const std::size_t size = piece_size();
  return {piece.memory.get(), piece.offset, size, name(), index * size};
}

Piece Placement::item_piece(std::size_t index) const {
  if (lies_apart()) return pieces[index];
  if (index > 0) require_whole_items(desc);
  const Geometry& layout = geometry();
  return {pieces[0].memory, pieces[0].offset + layout.bytes(index * layout.item_stride)};
}

Placement Placement::slice(std::size_t first, std::size_t count) const {
  Placement part{slice_batch(desc, first, count), {item_piece(first)}};
  for (std::size_t i = 1; lies_apart() && i < count; ++i) part.pieces.push_back(pieces[first + i]);
  return part;
}

Placement Placement::for_queue() const {
  Placement held = *this;
  for (Piece& piece : held.pieces) piece.memory = piece.memory->shared_from_this();
  return held;
}

bool Placement::has_gaps() const {
  const Geometry& layout = geometry();
  if (layout.dense) return false;
  return layout.self_overlapping || layout.bits < 8 ||
         piece_size() * pieces.size() != layout.data_size;
}

bool Placement::has_long_runs() const {
  constexpr std::size_t cache_line = 64;
  const Geometry& layout = geometry();
  return !layout.self_overlapping && layout.bits >= 8 &&
         layout.bytes(layout.run_elements) >= cache_line;
}

std::uint64_t Placement::dense_bits() const {
  const Geometry& layout = geometry();
  return layout.dense ? layout.data_size * 8 : layout.element_num * layout.bits;
}

Span Placement::next_run(std::uint64_t& bit, std::uint64_t end) const {
  const Geometry& layout = geometry();
  const std::size_t outer_axes = std::max<std::size_t>(layout.run_axis, lies_apart() ? 1 : 0);
  const std::uint64_t run_bits =
      layout.bits * (outer_axes == layout.run_axis ? layout.run_elements : layout.item_stride);

  std::uint64_t run = bit / run_bits;
  std::uint64_t stored_bit = bit % run_bits;
  const std::uint64_t length = std::min(run_bits - stored_bit, end - bit);
  for (std::size_t axis = outer_axes; axis-- > (lies_apart() ? 1 : 0);) {
    const auto size = static_cast<std::uint64_t>(desc.get_shape()[axis]);
    stored_bit += run % size * layout.strides[axis] * layout.bits;
    run /= size;
  }
  const Piece& piece = pieces[run];
  const Span span{piece.memory.get(), piece.offset + stored_bit / 8,
                  (stored_bit + length + 7) / 8 - stored_bit / 8, name(), bit / 8};
  bit += length;
  return span;
}

void Placement::await(std::uint32_t intent) const {
  if (timeline::is_idle()) return;
  // One look at the whole saves one for each row.
  if (!lies_apart() && has_gaps() && timeline::is_clear(piece_span(0).with(intent))) return;
  for_each_extent([&](const Span& span) { timeline::await(span.with(intent)); });
}

void Placement::await(std::uint64_t offset, std::uint64_t size, std::uint32_t intent) const {
  if (timeline::is_idle()) return;
  if (size == geometry().data_size) return await(intent);
  for_each_run(offset, size, [&](const Span& span) { timeline::await(span.with(intent)); });
}

void Placement::add_uses(std::vector<Use>& uses, std::uint32_t intent) const {
  for_each_extent([&](const Span& span) { uses.emplace_back(span.with(intent), desc); });
}

void Placement::require_writable() const {
  for (const Piece& piece : pieces) {
    if (piece.memory->is_read_only()) {
      fail(ErrorCode::invalid_argument, "tensor ", quote(name()), " is read-only");
    }
  }
}

void require_whole_items(const TensorDesc& desc) {
  if (!Geometry::of(desc).has_whole_items()) {
    fail(ErrorCode::invalid_argument, "the batch items of ", desc.to_string(),
         " begin inside a byte, so they have no addresses of their own");
  }
}

}  // namespace tbuf::detail
