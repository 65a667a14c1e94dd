// The steps of the kernels' arithmetic as x86 does them best, which is by multiplying pairs of
// lanes. neon_steps.inc has the same functions. kernels.cc includes this once for each instruction
// set.

/// Each 32-bit lane gets the sum of its two 16-bit products.
HWY_INLINE Ints multiply_pairs(Shorts a, Shorts b) {
  Ints other = hn::Zero(ints);
  const Ints one = hn::ReorderWidenMulAccumulate(ints, a, b, hn::Zero(ints), other);
  return hn::RearrangeToOddPlusEven(one, other);
}

/// Drops `bits` of fraction, and packs the two block by block.
template <int bits>
HWY_INLINE Shorts narrow(Ints even, Ints odd) {
  return hn::ReorderDemote2To(shorts, hn::ShiftRight<bits>(even), hn::ShiftRight<bits>(odd));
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

/// Makes components of the bytes in the even quads and the odd ones, where each pair is one byte
/// twice.
HWY_INLINE Shorts take_singly(const Shorts (&taps)[2]) {
  return narrow<16 - convert::fraction_bits>(hn::BitCast(ints, taps[0]), hn::BitCast(ints, taps[1]));
}

/// Makes components of two rows' bytes. As the two weights add up to one, a single product gives
/// the rounded blend exactly.
HWY_INLINE Shorts blend_down(Shorts upper, Shorts lower, Shorts lower_weight) {
  constexpr int to_q15 = convert::fraction_bits + 15 - convert::weight_bits;
  const Shorts rise = hn::ShiftLeft<to_q15>(hn::Sub(lower, upper));
  return hn::Add(hn::ShiftLeft<convert::fraction_bits>(upper),
                 hn::MulFixedPoint15(rise, lower_weight));
}

/// Blends the pairs of taps in the even quads and in the odd ones. They are components if they have
/// been through `blend_down`, and else bytes.
template <bool are_components>
HWY_INLINE Shorts blend_across(const Shorts (&taps)[2], const Shorts (&weights)[2]) {
  constexpr int dropped = convert::weight_bits - (are_components ? 0 : convert::fraction_bits);
  return narrow<dropped>(multiply_pairs(taps[0], weights[0]), multiply_pairs(taps[1], weights[1]));
}

/// The most vectors that `blend_strip` has registers for.
constexpr int widest_strip = 1;

/// Blends so many vectors of bytes from each of `weights.size()` rows.
template <int vectors>
HWY_INLINE void blend_strip(const std::uint8_t* first, std::size_t pitch,
                            std::span<const std::int16_t> weights, std::int16_t* to) {
  constexpr int dropped = convert::weight_bits - convert::fraction_bits;
  Ints sums[2 * vectors][2];
  UNROLLED for (auto& sum : sums) sum[0] = sum[1] = hn::Set(ints, 1 << (dropped - 1));
  for (std::size_t y = 0; y < weights.size(); y += 2) {
    // An odd row is paired with itself, at a weight of 0.
    const bool has_pair = y + 1 < weights.size();
    const std::uint8_t* upper = first + y * pitch;
    const std::uint8_t* lower = has_pair ? upper + pitch : upper;
    const int second = has_pair ? weights[y + 1] : 0;
    const Shorts pair = hn::BitCast(shorts, hn::Set(ints, (weights[y] & 0xFFFF) | second << 16));
    UNROLLED for (int part = 0; part < 2 * vectors; ++part) {
      const int at = part * short_lanes;
      const Shorts a = hn::PromoteTo(shorts, hn::LoadU(byte_per_short, upper + at));
      const Shorts b = hn::PromoteTo(shorts, hn::LoadU(byte_per_short, lower + at));
      Ints* sum = sums[part];
      sum[0] = hn::Add(sum[0], multiply_pairs(hn::InterleaveLower(shorts, a, b), pair));
      sum[1] = hn::Add(sum[1], multiply_pairs(hn::InterleaveUpper(shorts, a, b), pair));
    }
  }
  UNROLLED for (int part = 0; part < 2 * vectors; ++part) {
    hn::StoreU(narrow<dropped>(sums[part][0], sums[part][1]), shorts, to + part * short_lanes);
  }
}

/// Adds each of a block's eight products to any of that block's four sums.
HWY_INLINE Ints add_products(Ints sums, Shorts a, Shorts b) {
  return hn::Add(sums, multiply_pairs(a, b));
}

/// Lane i of each block gets the sum of that block's four lanes in `parts[i]`.
HWY_INLINE Ints add_across(const Ints* parts) {
  const hn::ScalableTag<std::int64_t> longs;
  const auto first = hn::BitCast(longs, hn::Add(hn::InterleaveLower(ints, parts[0], parts[1]),
                                                hn::InterleaveUpper(ints, parts[0], parts[1])));
  const auto last = hn::BitCast(longs, hn::Add(hn::InterleaveLower(ints, parts[2], parts[3]),
                                               hn::InterleaveUpper(ints, parts[2], parts[3])));
  return hn::Add(hn::BitCast(ints, hn::InterleaveLower(longs, first, last)),
                 hn::BitCast(ints, hn::InterleaveUpper(longs, first, last)));
}

/// Adds `values` times `weight` to sums that `narrow` puts back in order.
HWY_INLINE void add_weighted(Ints (&sums)[2], Shorts values, Shorts weight) {
  const Shorts zero = hn::Zero(shorts);
  sums[0] = add_products(sums[0], hn::InterleaveLower(shorts, values, zero), weight);
  sums[1] = add_products(sums[1], hn::InterleaveUpper(shorts, values, zero), weight);
}

/// Adds what `to_levels` needs in order to round.
template <int bits>
HWY_INLINE Shorts with_rounding(Shorts value) {
  return hn::Add(value, splat(1 << (bits - 1)));
}

/// The values have `bits` of fraction, and one term of each went through `with_rounding`.
template <int bits>
HWY_INLINE Bytes to_levels(const Shorts (&values)[2]) {
  const Shorts first = hn::ShiftRight<bits>(values[0]);
  const Shorts second = hn::ShiftRight<bits>(values[1]);
  // Packing works block by block, which leaves the halves of blocks shuffled.
#if HWY_TARGET <= HWY_AVX3
  const __m512i order = _mm512_setr_epi64(0, 2, 4, 6, 1, 3, 5, 7);
  return {_mm512_maskz_permutexvar_epi64(0xFF, order, _mm512_packus_epi16(first.raw, second.raw))};
#elif HWY_TARGET == HWY_AVX2
  constexpr int order = _MM_SHUFFLE(3, 1, 2, 0);
  return {_mm256_permute4x64_epi64(_mm256_packus_epi16(first.raw, second.raw), order)};
#else
  return {_mm_packus_epi16(first.raw, second.raw)};
#endif
}
