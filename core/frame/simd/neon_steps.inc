// The steps of the kernels' arithmetic as NEON does them best. It cannot multiply pairs of lanes,
// but it shifts, rounds and adds as part of other instructions, none of which Highway offers.
// x86_steps.inc has the same functions, with their contracts.

template <int bits>
HWY_INLINE Shorts narrow(Ints even, Ints odd) {
  return Shorts(vqshrn_high_n_s32(vqshrn_n_s32(even.raw, bits), odd.raw, bits));
}

template <int components, int windows>
HWY_INLINE void gather_taps(const std::uint8_t* row, const std::int32_t* starts,
                            const std::uint8_t* shuffles, Bytes spacing, Shorts* taps) {
  const auto window = [&](int index) { return vld1q_u8(row + starts[index]); };
  uint8x16_t shuffle = vld1q_u8(shuffles);
  UNROLLED for (int c = 0; c < components; ++c, shuffle = vaddq_u8(shuffle, spacing.raw)) {
    uint8x16_t found;
    if constexpr (windows == 1) found = vqtbl1q_u8(window(0), shuffle);
    if constexpr (windows == 2) found = vqtbl2q_u8({window(0), window(1)}, shuffle);
    if constexpr (windows == 4) found = vqtbl4q_u8({window(0), window(1), window(2), window(3)}, shuffle);
    taps[c] = Shorts(vreinterpretq_s16_u8(found));
  }
}

HWY_INLINE Shorts take_singly(const Shorts (&taps)[2]) {
  const uint16x8_t left = vreinterpretq_u16_s16(vuzp1q_s16(taps[0].raw, taps[1].raw));
  return Shorts(vreinterpretq_s16_u16(vshrq_n_u16(left, 8 - convert::fraction_bits)));
}

// A tap lies in its lane's high byte, so half the difference of two, times a weight, has a
// component's fraction.
static_assert(tap_byte == 1 && 7 + convert::weight_bits - 15 == convert::fraction_bits);

HWY_INLINE int16x8_t half_rise(int16x8_t from, int16x8_t to) {
  return vreinterpretq_s16_u16(vhsubq_u16(vreinterpretq_u16_s16(to), vreinterpretq_u16_s16(from)));
}

HWY_INLINE Shorts plus_tap(int16x8_t component, int16x8_t tap) {
  return Shorts(vreinterpretq_s16_u16(vsraq_n_u16(
      vreinterpretq_u16_s16(component), vreinterpretq_u16_s16(tap), 8 - convert::fraction_bits)));
}

HWY_INLINE Shorts blend_down(Shorts upper, Shorts lower, Shorts lower_weight) {
  return plus_tap(vqrdmulhq_s16(half_rise(upper.raw, lower.raw), lower_weight.raw), upper.raw);
}

/// The weights of a pair add up to one, so the second and the rise between the taps are enough.
template <bool are_components>
HWY_INLINE Shorts blend_across(const Shorts (&taps)[2], const Shorts (&weights)[2]) {
  const int16x8_t left = vuzp1q_s16(taps[0].raw, taps[1].raw);
  const int16x8_t right = vuzp2q_s16(taps[0].raw, taps[1].raw);
  const int16x8_t weight = vuzp2q_s16(weights[0].raw, weights[1].raw);
  if constexpr (are_components) {
    const int16x8_t share = vshlq_n_s16(weight, 15 - convert::weight_bits);
    return Shorts(vaddq_s16(left, vqdmulhq_s16(vsubq_s16(right, left), share)));
  } else {
    return plus_tap(vqdmulhq_s16(half_rise(left, right), weight), left);
  }
}

HWY_INLINE void add_weighted(Ints (&sums)[2], Shorts values, Shorts weight) {
  sums[0] = Ints(vmlal_s16(sums[0].raw, vget_low_s16(values.raw), vget_low_s16(weight.raw)));
  sums[1] = Ints(vmlal_high_s16(sums[1].raw, values.raw, weight.raw));
}

constexpr int widest_strip = 4;

template <int vectors>
HWY_INLINE void blend_strip(const std::uint8_t* first, std::size_t pitch,
                            std::span<const std::int16_t> weights, std::int16_t* to) {
  constexpr int dropped = convert::weight_bits - convert::fraction_bits;
  Ints sums[2 * vectors][2];
  UNROLLED for (auto& sum : sums) sum[0] = sum[1] = hn::Zero(ints);
  for (const std::int16_t weight : weights) {
    UNROLLED for (int i = 0; i < vectors; ++i) {
      const uint8x16_t row = vld1q_u8(first + i * vector_bytes);
      const Shorts low(vreinterpretq_s16_u16(vmovl_u8(vget_low_u8(row))));
      const Shorts high(vreinterpretq_s16_u16(vmovl_high_u8(row)));
      add_weighted(sums[2 * i], low, splat(weight));
      add_weighted(sums[2 * i + 1], high, splat(weight));
    }
    first += pitch;
  }
  UNROLLED for (const auto& sum : sums) {
    vst1q_s16(to, vqrshrn_high_n_s32(vqrshrn_n_s32(sum[0].raw, dropped), sum[1].raw, dropped));
    to += short_lanes;
  }
}

HWY_INLINE Ints add_products(Ints sums, Shorts a, Shorts b) {
  const int32x4_t with_low = vmlal_s16(sums.raw, vget_low_s16(a.raw), vget_low_s16(b.raw));
  return Ints(vmlal_high_s16(with_low, a.raw, b.raw));
}

HWY_INLINE Ints add_across(const Ints* parts) {
  return Ints(vpaddq_s32(vpaddq_s32(parts[0].raw, parts[1].raw), vpaddq_s32(parts[2].raw, parts[3].raw)));
}

template <int bits>
HWY_INLINE Shorts with_rounding(Shorts value) {
  return value;
}

template <int bits>
HWY_INLINE Bytes to_levels(const Shorts (&values)[2]) {
  return Bytes(vqrshrun_high_n_s16(vqrshrun_n_s16(values[0].raw, bits), values[1].raw, bits));
}
