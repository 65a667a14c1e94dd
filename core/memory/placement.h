#pragma once

#include <boost/container/small_vector.hpp>

#include "core/memory/memory.h"
#include "core/stream/work.h"
#include "core/types/geometry.h"

namespace tbuf::detail {

struct Piece {
  MemoryRef memory;
  std::uint64_t offset = 0;
};

/// A tensor and where it lies: all that the library needs of a buffer. It keeps the memory alive.
struct Placement {
  using Pieces = boost::container::small_vector<Piece, 1>;

  static Placement allocate(const TensorDesc& desc, const DeviceRef& device, MemoryKind kind,
                            const std::shared_ptr<NativeStream>& stream = {});

  const Geometry& geometry() const { return Geometry::of(desc); }
  const char* name() const { return desc.get_name().c_str(); }
  /// The first piece's. All have the same device and kind.
  Memory& memory() const { return *pieces.front().memory; }
  bool lies_apart() const { return pieces.size() > 1; }

  /// The bytes that a piece spans, gaps included.
  std::size_t piece_size() const;
  Span piece_span(std::size_t index) const;

  /// Batch items [first, first + count).
  Placement slice(std::size_t first, std::size_t count) const;
  /// Where a batch item begins. Throws if that is inside a byte.
  Piece item_piece(std::size_t index) const;

  /// For queued work to hold, which does not count as a buffer holding the memory.
  Placement for_queue() const;

  /// Calls `visit(Span)` on each contiguous part of a range of the tensor's dense bytes, in order.
  /// Strided 4-bit elements are widened to whole bytes.
  template <class Visit>
  void for_each_run(std::uint64_t offset, std::uint64_t size, Visit visit) const {
    if (size == 0) return;
    if (!lies_apart() && geometry().dense) return visit(piece_span(0).part(offset, size));
    const std::uint64_t end = std::min((offset + size) * 8, dense_bits());
    for (std::uint64_t bit = offset * 8; bit < end;) visit(next_run(bit, end));
  }

  /// Calls `visit(Span)` on spans that cover the tensor: exactly if that takes few or long ones,
  /// and otherwise with its gaps, flagged as sparse.
  template <class Visit>
  void for_each_extent(Visit visit) const {
    const Geometry& layout = geometry();
    if (layout.data_size == 0) return;
    const bool gaps = has_gaps();
    if (gaps && has_long_runs()) return for_each_run(0, layout.data_size, visit);
    for (std::size_t i = 0; i < pieces.size(); ++i) {
      visit(piece_span(i).with(gaps ? TBUF_SPAN_SPARSE : 0));
    }
  }

  /// Whether its pieces span bytes that are not its elements.
  bool has_gaps() const;
  bool has_long_runs() const;

  /// Waits for queued work that conflicts with reading or writing it. `intent` is TBUF_SPAN_*.
  void await(std::uint32_t intent) const;
  void await(std::uint64_t offset, std::uint64_t size, std::uint32_t intent) const;
  void add_uses(std::vector<Use>& uses, std::uint32_t intent) const;

  void require_writable() const;

  TensorDesc desc;
  Pieces pieces;  ///< One for the whole tensor, or one for each batch item.

 private:
  std::uint64_t dense_bits() const;
  Span next_run(std::uint64_t& bit, std::uint64_t end) const;
};

/// Throws unless the tensor's batch items can be told apart by byte addresses.
void require_whole_items(const TensorDesc& desc);

}  // namespace tbuf::detail
