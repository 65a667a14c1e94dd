// One side of a tile, in shared memory. Its bytes come and go 16 to an access, whatever the dtype,
// and neighbouring threads move neighbouring bytes.
#pragma once

#include "backends/cuda/kernels/groups.h"

namespace tbuf::cuda {

/// The bytes of one side of one tile in global memory, by their offsets in shared memory.
class TileBytes {
 public:
  /// The tile has `across` patches along this side's rows, and `down` of them the other way.
  TBUF_ON_GPU TileBytes(const TileLayout& layout, Address origin, unsigned across, unsigned down)
      : layout_(layout),
        origin_(origin),
        row_size_(layout.is_one_piece ? pass_bytes : across * layout.patch_row_bytes),
        end_(down * layout.patch_rows *
             (layout.is_one_piece ? across * layout.patch_row_bytes : 1U << layout.row_bits)) {}

  /// Calls `move(piece, offset, address)` for a thread's share. `piece` only gives the size.
  template <int passes, class Move>
  TBUF_ON_GPU void each_piece(unsigned thread, Move move) const {
    if (layout_.is_wide) {
      const unsigned first = 16 * thread;
      const unsigned end = column(first) < row_size_ ? end_ : 0;
      Address at = address(first);
      each_group<passes>([&](int pass) {
        const unsigned offset = first + pass * pass_bytes;
        if (offset < end) move(Vector<std::uint32_t, 4>{}, offset, at);
        at += layout_.pass_stride;
      });
      return;
    }
    TBUF_NO_UNROLL
    for (unsigned offset = 4 * thread; offset < end_; offset += 4 * block_threads) {
      if (column(offset) < row_size_) move(std::uint32_t{}, offset, address(offset));
    }
  }

 private:
  TBUF_ON_GPU unsigned column(unsigned offset) const {
    return offset & ((1U << layout_.row_bits) - 1);
  }
  TBUF_ON_GPU Address address(unsigned offset) const {
    return origin_ + column(offset) + (offset >> layout_.row_bits) * layout_.row_stride;
  }

  const TileLayout& layout_;
  Address origin_;
  unsigned row_size_, end_;
};

/// What lies outside the tile is undefined, and may be read and written.
template <int passes>
class SharedTile {
 public:
  TBUF_ON_GPU void fetch_from(const TileBytes& source, unsigned thread) {
    source.each_piece<passes>(thread, [&]<class Piece>(Piece, unsigned offset, Address address) {
      fetch(reinterpret_cast<Piece*>(bytes_ + offset), address);
    });
    finish_fetching();
  }

  /// `place(offset)` gives where `write` put the bytes, which stay together in sixteens.
  template <class Place>
  TBUF_ON_GPU void store_to(const TileBytes& destination, unsigned thread, Place place) const {
    destination.each_piece<passes>(thread, [&]<class Piece>(Piece, unsigned offset, Address address) {
      store(address, get<Piece>(place(offset)));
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
