#pragma once

#include "core/convert/execute.h"
#include "core/frame/host/resizer.h"
#include "core/frame/output.h"

namespace tbuf::frame {

/// What all the bands of one call have in common.
struct BandSettings {
  const tbuf_preprocessing& work;
  const Output& output;
  const Kernels& kernels;
  convert::Tuning tuning;  ///< For turning levels into elements, on the band's own thread.
  int rows;                ///< In every band but an item's last.
};

/// Makes a few rows of an item at a time: first as planes of levels, which stay in the cache, and
/// then as elements, by a step of a converting copy. Each thread has its own.
class BandWriter {
 public:
  /// Makes room, so that `write` need not allocate. `scratch_size` is the most that a Resizer
  /// needs.
  void reserve(const BandSettings& settings, std::size_t scratch_size);

  void write(const BandSettings& settings, const HostItem& item, const Resizer& resizer,
             int first_row);

 private:
  /// The planes of levels, from a band's row on.
  LevelRows levels_from(const BandSettings& settings, int row);
  /// Makes a row of levels, with the padding at its sides.
  static void make_levels(const BandSettings& settings, const HostItem& item,
                          const ComponentRows& from, const LevelRows& to);
  void store(const BandSettings& settings, std::byte* item, int first_row, int rows);

  AlignedVector<std::int16_t> scratch_;
  AlignedVector<std::uint8_t> levels_;
  std::size_t plane_size_ = 0;
};

}  // namespace tbuf::frame
