// The kernels that resize. kernels.cc includes this once for each instruction set.

#undef UNROLLED
#define UNROLLED _Pragma("GCC unroll 16")

constexpr hn::ScalableTag<std::uint8_t> bytes;
constexpr hn::ScalableTag<std::int16_t> shorts;
constexpr hn::ScalableTag<std::int32_t> ints;
constexpr hn::ScalableTag<std::int64_t> longs;
constexpr hn::Rebind<std::uint8_t, hn::ScalableTag<std::int16_t>> byte_per_short;
using Bytes = hn::Vec<decltype(bytes)>;
using Shorts = hn::Vec<decltype(shorts)>;
using Ints = hn::Vec<decltype(ints)>;

constexpr int vector_bytes = hn::MaxLanes(bytes);
constexpr int short_lanes = vector_bytes / 2;
constexpr int blocks = vector_bytes / block_bytes;

HWY_INLINE Shorts splat(int value) { return hn::Set(shorts, static_cast<std::int16_t>(value)); }

/// Each 32-bit lane gets the sum of its two 16-bit products.
HWY_INLINE Ints multiply_pairs(Shorts a, Shorts b) {
  Ints other = hn::Zero(ints);
  const Ints one = hn::ReorderWidenMulAccumulate(ints, a, b, hn::Zero(ints), other);
  return hn::RearrangeToOddPlusEven(one, other);
}

/// Block i of the result begins at `base + starts[i]`.
template <class D>
HWY_INLINE hn::Vec<D> load_blocks(D d, const hn::TFromD<D>* base, const std::int32_t* starts) {
  constexpr int count = hn::MaxLanes(D()) * sizeof(hn::TFromD<D>) / block_bytes;
  if constexpr (count == 1) {
    return hn::LoadU(d, base + starts[0]);
  } else {
    const hn::Half<D> half;
    return hn::Combine(d, load_blocks(half, base, starts + count / 2),
                       load_blocks(half, base, starts));
  }
}

/// Drops `bits` of fraction, and packs the two block by block.
template <int bits>
HWY_INLINE Shorts narrow(Ints even, Ints odd) {
  return hn::ReorderDemote2To(shorts, hn::ShiftRight<bits>(even), hn::ShiftRight<bits>(odd));
}

// ---- Two taps each way ----

/// Asks for the line at `distance`, which need not be mapped.
HWY_INLINE void prefetch(const std::uint8_t* address, std::ptrdiff_t distance) {
  constexpr int outer_caches = 2;
  const std::uintptr_t ahead = reinterpret_cast<std::uintptr_t>(address) + distance;
  __builtin_prefetch(reinterpret_cast<const void*>(ahead), 0, outer_caches);
}

/// Each component's two taps in one row, for a vector of quads.
template <int components, int windows>
HWY_INLINE void gather_taps(const std::uint8_t* row, const std::int32_t* starts,
                            const std::uint8_t* shuffles, Bytes spacing, Shorts* taps) {
  UNROLLED for (int window = 0; window < windows; ++window) {
    const Bytes source = load_blocks(bytes, row, starts + window * blocks);
    Bytes shuffle = hn::LoadU(bytes, shuffles + window * vector_bytes);
    UNROLLED for (int c = 0; c < components; ++c) {
      const Shorts found = hn::BitCast(shorts, hn::TableLookupBytesOr0(source, shuffle));
      taps[c] = window == 0 ? found : hn::Or(taps[c], found);
      shuffle = hn::Add(shuffle, spacing);
    }
  }
}

template <int components, int windows, bool two_rows>
void blend_pairs(const PairRow& given) {
  PairRow row = given;  // The copy stays in registers, although the stores might alias anything.
  const Bytes spacing = hn::Set(bytes, static_cast<std::uint8_t>(row.spacing));
  const Shorts lower_weight = splat(row.lower_weight);
  for (int x = 0; x < row.width; x += short_lanes) {
    Ints sums[2][components];
    UNROLLED for (auto& sum : sums) {
      Shorts taps[components];
      // One prefetch serves both vectors if their windows together fit in a cache line.
      const bool prefetches = &sum == &sums[0] || windows * blocks > 2;
      if (prefetches) prefetch(row.upper + row.starts[0], row.upper_ahead);
      gather_taps<components, windows>(row.upper, row.starts, row.shuffles, spacing, taps);
      if constexpr (two_rows) {
        Shorts below[components];
        if (prefetches) prefetch(row.lower + row.starts[0], row.lower_ahead);
        gather_taps<components, windows>(row.lower, row.starts, row.shuffles, spacing, below);
        // As the two weights add up to one, a single product gives the rounded blend exactly.
        UNROLLED for (int c = 0; c < components; ++c) {
          constexpr int to_q15 = convert::fraction_bits + 15 - convert::weight_bits;
          const Shorts rise = hn::ShiftLeft<to_q15>(hn::Sub(below[c], taps[c]));
          taps[c] = hn::Add(hn::ShiftLeft<convert::fraction_bits>(taps[c]),
                            hn::MulFixedPoint15(rise, lower_weight));
        }
      }
      const Shorts weights = hn::LoadU(shorts, row.weights);
      UNROLLED for (int c = 0; c < components; ++c) sum[c] = multiply_pairs(taps[c], weights);
      row.starts += windows * blocks;
      row.shuffles += windows * vector_bytes;
      row.weights += short_lanes;
    }
    constexpr int dropped = convert::weight_bits - (two_rows ? 0 : convert::fraction_bits);
    UNROLLED for (int c = 0; c < components; ++c) {
      hn::StoreU(narrow<dropped>(sums[0][c], sums[1][c]), shorts, row.to[c] + x);
    }
  }
}

template <int components, bool two_rows>
constexpr std::array pair_kernels{blend_pairs<components, 1, two_rows>,
                                  blend_pairs<components, 2, two_rows>,
                                  blend_pairs<components, 4, two_rows>};

Kernels::PairKernel find_blend_pairs(int components, int windows, bool two_rows) {
  static constexpr std::array all{pair_kernels<1, false>, pair_kernels<1, true>,
                                  pair_kernels<2, false>, pair_kernels<2, true>,
                                  pair_kernels<3, false>, pair_kernels<3, true>};
  return all[2 * (components - 1) + (two_rows ? 1 : 0)][windows / 2];
}

// ---- Any number of taps ----

void blend_rows(const std::uint8_t* first, std::size_t pitch, std::span<const std::int16_t> weights,
                int size, std::int16_t* to) {
  constexpr int dropped = convert::weight_bits - convert::fraction_bits;
  constexpr int half = 1 << (dropped - 1);
  const std::size_t count = weights.size();
  if (size < vector_bytes) {
    for (int x = 0; x < size; ++x) {
      int sum = half;
      for (std::size_t y = 0; y < count; ++y) sum += weights[y] * first[y * pitch + x];
      to[x] = static_cast<std::int16_t>(sum >> dropped);
    }
    return;
  }
  for (int next = 0; next < size; next += vector_bytes) {
    const int x = std::min(next, size - vector_bytes);
    const Ints start = hn::Set(ints, half);
    Ints sums[2][2] = {{start, start}, {start, start}};
    for (std::size_t y = 0; y < count; y += 2) {
      // An odd row is paired with itself, at a weight of 0.
      const bool has_pair = y + 1 < count;
      const std::uint8_t* upper = first + y * pitch + x;
      const std::uint8_t* lower = has_pair ? upper + pitch : upper;
      const int second = has_pair ? weights[y + 1] : 0;
      const Shorts pair = hn::BitCast(shorts, hn::Set(ints, (weights[y] & 0xFFFF) | second << 16));
      UNROLLED for (int part = 0; part < 2; ++part) {
        const int at = part * short_lanes;
        const Shorts a = hn::PromoteTo(shorts, hn::LoadU(byte_per_short, upper + at));
        const Shorts b = hn::PromoteTo(shorts, hn::LoadU(byte_per_short, lower + at));
        Ints* sum = sums[part];
        sum[0] = hn::Add(sum[0], multiply_pairs(hn::InterleaveLower(shorts, a, b), pair));
        sum[1] = hn::Add(sum[1], multiply_pairs(hn::InterleaveUpper(shorts, a, b), pair));
      }
    }
    hn::StoreU(narrow<dropped>(sums[0][0], sums[0][1]), shorts, to + x);
    hn::StoreU(narrow<dropped>(sums[1][0], sums[1][1]), shorts, to + x + short_lanes);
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

/// Lane i of each block gets the sum of that block's four lanes in `parts[i]`.
HWY_INLINE Ints add_across(const Ints* parts) {
  const auto first = hn::BitCast(longs, hn::Add(hn::InterleaveLower(ints, parts[0], parts[1]),
                                                hn::InterleaveUpper(ints, parts[0], parts[1])));
  const auto last = hn::BitCast(longs, hn::Add(hn::InterleaveLower(ints, parts[2], parts[3]),
                                               hn::InterleaveUpper(ints, parts[2], parts[3])));
  return hn::Add(hn::BitCast(ints, hn::InterleaveLower(longs, first, last)),
                 hn::BitCast(ints, hn::InterleaveUpper(longs, first, last)));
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
          parts[pixel] =
              hn::Add(parts[pixel], multiply_pairs(taps, hn::LoadU(shorts, table.weights)));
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
      sums[0] = hn::Add(sums[0], multiply_pairs(hn::InterleaveLower(shorts, row, zero), splat(weight)));
      sums[1] = hn::Add(sums[1], multiply_pairs(hn::InterleaveUpper(shorts, row, zero), splat(weight)));
      if (++next == slots) next = 0;
    }
    hn::StoreU(narrow<convert::weight_bits>(sums[0], sums[1]), shorts, to + x);
  }
}
