// The kernels that resize. kernels.cc includes this once for each instruction set.

// ---- Two taps each way ----

/// Asks for the line at `distance`, which need not be mapped.
HWY_INLINE void prefetch(const std::uint8_t* address, std::ptrdiff_t distance) {
  constexpr int outer_caches = 2;
  const std::uintptr_t ahead = reinterpret_cast<std::uintptr_t>(address) + distance;
  __builtin_prefetch(reinterpret_cast<const void*>(ahead), 0, outer_caches);
}

template <int components, int windows, PairTaps used>
void blend_pairs(const PairRow& given) {
  constexpr bool two_rows = used == PairTaps::square;
  PairRow row = given;  // The copy stays in registers, although the stores might alias anything.
  const Bytes spacing = hn::Set(bytes, static_cast<std::uint8_t>(row.spacing));
  const Shorts lower_weight = splat(row.lower_weight);
  for (int x = 0; x < row.width; x += short_lanes) {
    Shorts taps[2][components];
    Shorts weights[2];
    UNROLLED for (int i = 0; i < 2; ++i) {
      // One prefetch serves both vectors if their windows together fit in a cache line.
      const bool prefetches = i == 0 || windows * blocks > 2;
      if (prefetches) prefetch(row.upper + row.starts[0], row.upper_ahead);
      gather_taps<components, windows>(row.upper, row.starts, row.shuffles, spacing, taps[i]);
      if constexpr (two_rows) {
        Shorts below[components];
        if (prefetches) prefetch(row.lower + row.starts[0], row.lower_ahead);
        gather_taps<components, windows>(row.lower, row.starts, row.shuffles, spacing, below);
        UNROLLED for (int c = 0; c < components; ++c) {
          taps[i][c] = blend_down(taps[i][c], below[c], lower_weight);
        }
      }
      weights[i] = hn::LoadU(shorts, row.weights);
      row.starts += windows * blocks;
      row.shuffles += shuffles_for(windows) * vector_bytes;
      row.weights += short_lanes;
    }
    UNROLLED for (int c = 0; c < components; ++c) {
      const Shorts quads[] = {taps[0][c], taps[1][c]};
      hn::StoreU(used == PairTaps::one ? take_singly(quads) : blend_across<two_rows>(quads, weights),
                 shorts, row.to[c] + x);
    }
  }
}

template <int components, int windows>
constexpr std::array pair_kernels_by_taps{blend_pairs<components, windows, PairTaps::one>,
                                          blend_pairs<components, windows, PairTaps::row>,
                                          blend_pairs<components, windows, PairTaps::square>};

template <int components>
constexpr std::array pair_kernels{pair_kernels_by_taps<components, 1>,
                                  pair_kernels_by_taps<components, 2>,
                                  pair_kernels_by_taps<components, 4>};

Kernels::PairKernel find_blend_pairs(int components, int windows, PairTaps used) {
  static constexpr std::array all{pair_kernels<1>, pair_kernels<2>, pair_kernels<3>};
  return all[components - 1][windows / 2][static_cast<int>(used)];
}

// ---- Any number of taps ----

/// The last strip steps back over the one before it.
template <int vectors>
void blend_strips(const std::uint8_t* first, std::size_t pitch,
                  std::span<const std::int16_t> weights, int size, std::int16_t* to) {
  constexpr int strip = vectors * vector_bytes;
  for (int next = 0; next < size; next += strip) {
    const int x = std::min(next, size - strip);
    blend_strip<vectors>(first + x, pitch, weights, to + x);
  }
}

/// A row that is blended with no other has all the weight.
void widen_row(const std::uint8_t* row, int size, std::int16_t* to) {
  for (int next = 0; next < size; next += vector_bytes) {
    const int x = std::min(next, size - vector_bytes);
    UNROLLED for (int at = 0; at < vector_bytes; at += short_lanes) {
      const Shorts wide = hn::PromoteTo(shorts, hn::LoadU(byte_per_short, row + x + at));
      hn::StoreU(hn::ShiftLeft<convert::fraction_bits>(wide), shorts, to + x + at);
    }
  }
}

void blend_rows(const std::uint8_t* first, std::size_t pitch, std::span<const std::int16_t> weights,
                int size, std::int16_t* to) {
  if (size >= vector_bytes && weights.size() == 1) return widen_row(first, size, to);
  if (size >= widest_strip * vector_bytes) {
    return blend_strips<widest_strip>(first, pitch, weights, size, to);
  }
  if (size >= vector_bytes) return blend_strips<1>(first, pitch, weights, size, to);
  constexpr int dropped = convert::weight_bits - convert::fraction_bits;
  for (int x = 0; x < size; ++x) {
    int sum = 1 << (dropped - 1);
    for (std::size_t y = 0; y < weights.size(); ++y) sum += weights[y] * first[y * pitch + x];
    to[x] = static_cast<std::int16_t>(sum >> dropped);
  }
}

template <int group>
void deinterleave_by(const std::int16_t* from, int count, std::int16_t* to, std::size_t pitch) {
  for (int x = 0; x < count; x += short_lanes, from += group * short_lanes) {
    Shorts parts[4];
    if constexpr (group == 2) hn::LoadInterleaved2(shorts, from, parts[0], parts[1]);
    if constexpr (group == 3) hn::LoadInterleaved3(shorts, from, parts[0], parts[1], parts[2]);
    if constexpr (group == 4) {
      hn::LoadInterleaved4(shorts, from, parts[0], parts[1], parts[2], parts[3]);
    }
    UNROLLED for (int i = 0; i < group; ++i) hn::StoreU(parts[i], shorts, to + i * pitch + x);
  }
}

void deinterleave(const std::int16_t* from, int group, int count, std::int16_t* to,
                  std::size_t pitch) {
  constexpr std::array kernels{deinterleave_by<2>, deinterleave_by<3>, deinterleave_by<4>};
  kernels[group - 2](from, count, to, pitch);
}

void blend_columns(const std::int16_t* from, const ColumnTable& given, int width,
                   std::int16_t* to) {
  ColumnTable table = given;
  for (int x = 0; x < width; x += short_lanes) {
    Ints sums[2];
    UNROLLED for (Ints& sum : sums) {
      Ints parts[4] = {hn::Zero(ints), hn::Zero(ints), hn::Zero(ints), hn::Zero(ints)};
      for (int chunk = 0; chunk < table.chunks; ++chunk) {
        UNROLLED for (int pixel = 0; pixel < 4; ++pixel, table.weights += short_lanes) {
          const Shorts taps = load_blocks(shorts, from + chunk * 8, table.starts + pixel * blocks);
          parts[pixel] = add_products(parts[pixel], taps, hn::LoadU(shorts, table.weights));
        }
      }
      table.starts += 4 * blocks;
      sum = add_across(parts);
    }
    hn::StoreU(narrow<convert::weight_bits>(sums[0], sums[1]), shorts, to + x);
  }
}

void blend_clipped(const std::int16_t* ring, std::size_t pitch, int slots, int slot,
                   std::span<const std::int16_t> weights, int width, std::int16_t* to) {
  const Shorts zero = hn::Zero(shorts);
  const Shorts white = splat(255 << convert::fraction_bits);
  for (int x = 0; x < width; x += short_lanes) {
    Ints sums[2] = {hn::Zero(ints), hn::Zero(ints)};
    int next = slot;
    for (const std::int16_t weight : weights) {
      const Shorts row = hn::Clamp(hn::LoadU(shorts, ring + next * pitch + x), zero, white);
      add_weighted(sums, row, splat(weight));
      if (++next == slots) next = 0;
    }
    hn::StoreU(narrow<convert::weight_bits>(sums[0], sums[1]), shorts, to + x);
  }
}
