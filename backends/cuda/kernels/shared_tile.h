// One side of a tile, in shared memory. Its bytes come and go 16 to an access, whatever the dtype,
// and neighbouring threads move neighbouring bytes.
#pragma once

#include "backends/cuda/kernels/groups.h"

namespace tbuf::cuda {

/// The bytes of one side of one tile in global memory, by their offsets in shared memory. A tile
/// with one axis has rows of a whole pass.
template <int axes>
class TileBytes {
 public:
  /// The tile has `across` patches along this side's rows, and `down` of them the other way.
  TBUF_ON_GPU TileBytes(const TileLayout& layout, Address origin, unsigned across, unsigned down)
      : layout_(layout),
        origin_(origin),
        row_bits_(axes == 1 ? pass_bits : layout.row_bits),
        row_size_(across * layout.patch_row_bytes * (layout.is_one_piece ? down : 1)),
        end_(layout.is_one_piece ? row_size_ : down * layout.patch_rows << row_bits_) {}

  /// Calls `move(piece, offset, address, exists)` for a thread's share. `piece` only gives the
  /// size.
  template <int passes, class Move>
  TBUF_ON_GPU void each_piece(unsigned thread, Move move) const {
    if (layout_.is_wide) {
      const unsigned first = 16 * thread;
      const unsigned row = axes == 1 ? 0 : first >> row_bits_;
      const unsigned column = first - (row << row_bits_);
      const int left = column < row_size_ ? static_cast<int>(end_ - first) : 0;
      Address at = origin_ + column + row * layout_.row_stride;
      each_group<passes>([&](int pass) {
        move(Vector<std::uint32_t, 4>{}, first + pass * pass_bytes, at,
             pass * int{pass_bytes} < left);
        at += layout_.pass_stride;
      });
      return;
    }
    TBUF_NO_UNROLL
    for (unsigned offset = 4 * thread; offset < end_; offset += 4 * block_threads) {
      const unsigned row = offset >> row_bits_;
      const unsigned column = offset - (row << row_bits_);
      move(std::uint32_t{}, offset, origin_ + column + row * layout_.row_stride,
           column < row_size_);
    }
  }

 private:
  const TileLayout& layout_;
  Address origin_;
  unsigned row_bits_, row_size_, end_;
};

/// What lies outside the tile is undefined, and may be read and written.
template <int passes>
class SharedTile {
 public:
  /// It only starts the fetches.
  template <int axes>
  TBUF_ON_GPU void fetch_from(const TileBytes<axes>& source, unsigned thread) {
    source.template each_piece<passes>(
        thread, [&]<class Piece>(Piece, unsigned offset, Address at, bool exists) {
          fetch<Piece>(bytes_ + offset, at, exists);
        });
  }

  /// `place(offset)` gives where `write` put the bytes, which stay together in sixteens.
  template <int axes, class Place>
  TBUF_ON_GPU void store_to(const TileBytes<axes>& destination, unsigned thread,
                            Place place) const {
    destination.template each_piece<passes>(
        thread, [&]<class Piece>(Piece, unsigned offset, Address at, bool exists) {
          if (exists) store(at, get<Piece>(place(offset)));
        });
  }

  /// `offset_of(g, bytes)` gives the place of group `g`, if a group has so many bytes.
  template <int groups, class OffsetOf>
  TBUF_ON_GPU void read(int width, Elements<groups>& bits, OffsetOf offset_of) const {
    with_access(width, [&]<class Access>(Access) {
      each_group<groups>([&](int g) {
        const auto packed = get<typename Access::Packed>(offset_of(g, Access::bytes));
        each_group<group_size>([&](int e) { bits[g][e] = Access::unpack(packed, e); });
      });
    });
  }

  template <int groups, class OffsetOf>
  TBUF_ON_GPU void write(int width, const Elements<groups>& bits, OffsetOf offset_of) {
    with_access(width, [&]<class Access>(Access) {
      each_group<groups>([&](int g) {
        const auto packed = Access::pack(bits[g]);
        std::memcpy(__builtin_assume_aligned(bytes_ + offset_of(g, Access::bytes), sizeof packed),
                    &packed, sizeof packed);
      });
    });
  }

 private:
  template <class T>
  TBUF_ON_GPU T get(unsigned offset) const {
    T value;
    std::memcpy(&value, __builtin_assume_aligned(bytes_ + offset, sizeof value), sizeof value);
    return value;
  }

  alignas(16) unsigned char bytes_[passes * pass_bytes];
};

}  // namespace tbuf::cuda
