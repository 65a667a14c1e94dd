// Each dtype as vectors of float32. kernels.cc includes this once for each instruction set.

// ---- Packing: each takes enough 32-bit lanes to fill one vector, and saturates ----

#ifdef X86
/// x86 packs within each 128 bits, which leaves the pieces of `count` vectors shuffled.
template <int count>
HWY_INLINE Bytes in_order(decltype(Ints::raw) packed) {
  alignas(cache_line) static constexpr auto order = [] {
    constexpr std::size_t share = 4 / count;
    std::array<std::int32_t, float_lanes> lanes{};
    for (std::size_t lane = 0; lane < float_lanes; ++lane) {
      const std::size_t within = lane % (float_lanes / count);
      lanes[lane] = within / share * 4 + lane / (float_lanes / count) * share + within % share;
    }
    return lanes;
  }();
  if constexpr (float_lanes == 4) return Bytes{packed};
  return hn::BitCast(bytes,
                     hn::TableLookupLanes(Ints{packed}, hn::SetTableIndices(ints, order.data())));
}
#endif

template <class T>
HWY_INLINE Bytes pack(const Ints* v) {
  if constexpr (sizeof(T) == 4) {
    return hn::BitCast(bytes, v[0]);
#ifdef X86
  } else if constexpr (sizeof(T) == 2) {
    return in_order<2>(std::is_signed_v<T> ? X86(packs_epi32)(v[0].raw, v[1].raw)
                                           : X86(packus_epi32)(v[0].raw, v[1].raw));
  } else {
    const auto low = X86(packs_epi32)(v[0].raw, v[1].raw);
    const auto high = X86(packs_epi32)(v[2].raw, v[3].raw);
    return in_order<4>(std::is_signed_v<T> ? X86(packs_epi16)(low, high)
                                           : X86(packus_epi16)(low, high));
#else
  } else if constexpr (sizeof(T) == 2) {
    const hn::Half<Full<T>> half;
    return hn::BitCast(bytes,
                       hn::Combine(Full<T>(), hn::DemoteTo(half, v[1]), hn::DemoteTo(half, v[0])));
  } else {
    const hn::Half<Full<T>> half;
    const auto low = hn::BitCast(Full<std::int16_t>(), pack<std::int16_t>(v));
    const auto high = hn::BitCast(Full<std::int16_t>(), pack<std::int16_t>(v + 2));
    return hn::BitCast(bytes,
                       hn::Combine(Full<T>(), hn::DemoteTo(half, high), hn::DemoteTo(half, low)));
#endif
  }
}

template <class T>
HWY_INLINE Ints load_widened(const std::byte* from) {
  if constexpr (sizeof(T) == 4) {
    return load(ints, from);
  } else {
    return hn::PromoteTo(ints, load(hn::Rebind<T, Full<float>>(), from));
  }
}

HWY_INLINE Ints all(std::uint32_t bits) { return hn::Set(ints, static_cast<std::int32_t>(bits)); }
HWY_INLINE Floats all_floats(std::uint32_t bits) { return hn::BitCast(floats, all(bits)); }

template <int count>
HWY_INLINE Ints shift_down(Ints v) {
  return hn::BitCast(ints, hn::ShiftRight<count>(hn::BitCast(words, v)));
}

// ---- Codecs ----
// `Stored` has the element's size. `decode` reads one vector's worth, and with `may_signal`
// leaves a NaN as it is. `encode` turns one vector into lanes that pack to `Stored`, and
// `encode_packed` makes a whole vector of `Stored`.

struct Single {
  using Stored = std::int32_t;
  static HWY_INLINE Floats decode(const std::byte* from) { return load(floats, from); }
};

struct Truth {
  using Stored = std::uint8_t;
  static HWY_INLINE Floats decode(const std::byte* from) {
    return hn::ConvertTo(floats, hn::Min(load_widened<Stored>(from), all(1)));
  }
  static HWY_INLINE Ints encode(Floats v, Floats, Floats) {
    return hn::Min(hn::And(hn::BitCast(ints, v), all(Float32::magnitude_mask)), all(1));
  }
};

/// Highway's own demotions do not round to even on every target.
template <class Format>
struct SmallFloat {
  static constexpr bool may_signal = true;
  using Stored = std::conditional_t<Format::sign == 7, std::uint8_t, std::uint16_t>;
  static constexpr int shift = Float32::fraction - Format::fraction;
  static constexpr int sign_shift = Float32::sign - Format::sign;
  static constexpr std::uint32_t rebias = Float32::bias - Format::bias;
  static constexpr std::uint32_t smallest_normal = (rebias + 1) << Float32::fraction;

  static HWY_INLINE Floats decode(const std::byte* from) {
    const Ints bits = load_widened<Stored>(from);
    const Ints magnitude = hn::And(bits, all(Format::magnitude_mask));
    const Ints placed = hn::ShiftLeft<shift>(magnitude);
    const Floats subnormal = hn::Sub(hn::BitCast(floats, hn::Or(placed, all(smallest_normal))),
                                     all_floats(smallest_normal));
    Ints result = hn::IfThenElse(hn::Gt(magnitude, all(Format::fraction_mask)),
                                 hn::Add(placed, all(rebias << Float32::fraction)),
                                 hn::BitCast(ints, subnormal));
    const Ints special =
        Format::has_infinity ? hn::Or(placed, all(Float32::overflow)) : all(Float32::quiet_nan);
    result = hn::IfThenElse(hn::Gt(magnitude, all(Format::overflow - Format::has_infinity)),
                            special, result);
    return hn::BitCast(floats, hn::OrAnd(result, hn::ShiftLeft<sign_shift>(bits), all(1U << 31)));
  }

  static HWY_INLINE Ints round_off(Ints bits, std::uint32_t less) {
    const Ints odd = hn::And(shift_down<shift>(bits), all(1));
    return shift_down<shift>(hn::Add(hn::Add(bits, odd), all((1U << (shift - 1)) - 1 - less)));
  }

  static HWY_INLINE Ints encode(Floats v, Floats, Floats) {
    const Ints bits = hn::BitCast(ints, v);
    const auto is_number = hn::RebindMask(ints, hn::Eq(v, v));
    const Ints nan = hn::Or(shift_down<shift>(bits), all(Format::quiet_nan));
    const Ints magnitude = hn::And(bits, all(Float32::magnitude_mask));
    // Adding a float whose last place is the smallest subnormal makes the hardware round.
    const std::uint32_t magic = smallest_normal + (shift << Float32::fraction);
    const Ints subnormal = hn::Sub(
        hn::BitCast(ints, hn::Add(hn::BitCast(floats, magnitude), all_floats(magic))), all(magic));
    const Ints normal =
        hn::Min(round_off(magnitude, rebias << Float32::fraction), all(Format::overflow));
    const Ints number = hn::IfThenElse(hn::Lt(magnitude, all(smallest_normal)), subnormal, normal);
    return hn::OrAnd(hn::IfThenElse(is_number, number, hn::And(nan, all(Format::magnitude_mask))),
                     shift_down<sign_shift>(bits), all(1U << Format::sign));
  }
};

struct Brain {
  static constexpr bool may_signal = true;
  using Stored = std::uint16_t;
  static HWY_INLINE Floats decode(const std::byte* from) {
    return hn::BitCast(floats, hn::ShiftLeft<16>(load_widened<Stored>(from)));
  }
#ifndef X86
  static HWY_INLINE Floats decode(const std::byte* from, std::size_t part) {
    const uint16x8_t both = load(Full<Stored>(), from + part / 2 * vector_bytes).raw;
    return Floats(vreinterpretq_f32_u32(part % 2 == 0 ? vshll_n_u16(vget_low_u16(both), 16)
                                                      : vshll_high_n_u16(both, 16)));
  }
#endif
  /// Works on the floats' upper and lower halves, of which a vector holds twice as many.
  static HWY_INLINE Bytes encode_packed(const std::byte* from) {
    const Full<std::uint16_t> d;
#if HWY_TARGET == HWY_AVX2
    // Taking halves apart costs more here than it saves, so only NaNs go that way.
    const Floats values[] = {load(floats, from), load(floats, from + vector_bytes)};
    if (_mm256_movemask_ps(_mm256_cmp_ps(values[0].raw, values[1].raw, _CMP_UNORD_Q)) == 0) [[likely]] {
      const Ints rounded[] = {SmallFloat<BFloat16>::round_off(hn::BitCast(ints, values[0]), 0),
                              SmallFloat<BFloat16>::round_off(hn::BitCast(ints, values[1]), 0)};
      return pack<Stored>(rounded);
    }
#endif
    const Full<std::int16_t> with_sign;
    const auto first = load(d, from);
    const auto second = load(d, from + vector_bytes);
    const auto upper = hn::ConcatOdd(d, second, first);
    const auto lower = hn::ConcatEven(d, second, first);
    const auto one = hn::Set(d, 1);
    const auto carries = hn::Gt(hn::OrAnd(lower, upper, one), hn::Set(d, 0x8000));
    const auto size = hn::OrAnd(hn::Min(lower, one), upper, hn::Set(d, BFloat16::magnitude_mask));
    const auto is_nan =
        hn::Gt(hn::BitCast(with_sign, size), hn::Set(with_sign, BFloat16::overflow));
    return hn::BitCast(bytes, hn::IfThenElse(hn::RebindMask(d, is_nan),
                                             hn::Or(upper, hn::Set(d, BFloat16::quiet_nan)),
                                             hn::IfThenElse(carries, hn::Add(upper, one), upper)));
  }
};

#if HWY_TARGET == HWY_SSE4
using Half = SmallFloat<Float16>;
#else
/// In hardware, which makes halves of a vector.
struct Half {
  using Stored = std::uint16_t;
  static constexpr hn::Rebind<hwy::float16_t, Full<float>> halves{};
  static HWY_INLINE Floats decode(const std::byte* from) {
    return hn::PromoteTo(floats, load(halves, from));
  }
  static HWY_INLINE Bytes encode_packed(const std::byte* from) {
    const hn::Half<Full<std::uint8_t>> raw;
    return hn::Combine(bytes,
                       hn::BitCast(raw, hn::DemoteTo(halves, load(floats, from + vector_bytes))),
                       hn::BitCast(raw, hn::DemoteTo(halves, load(floats, from))));
  }
};
#endif

HWY_INLINE Floats without_nan(Floats v) { return hn::IfThenElseZero(hn::Eq(v, v), v); }

// For what int32 cannot hold, x86 gives the most negative integer.
#ifdef X86
HWY_INLINE Ints truncated(Floats v) { return Ints{X86(cvttps_epi32)(v.raw)}; }
HWY_INLINE Ints nearest(Floats v) { return Ints{X86(cvtps_epi32)(v.raw)}; }
#else
HWY_INLINE Ints truncated(Floats v) { return hn::ConvertTo(ints, v); }
HWY_INLINE Ints nearest(Floats v) { return hn::NearestInt(v); }
#endif

/// NaN becomes 0, and numbers that are far beyond 16 bits come closer.
HWY_INLINE Floats tamed(Floats v) {
  return hn::Clamp(without_nan(v), hn::Set(floats, -0x1p20F), hn::Set(floats, 0x1p20F));
}

/// For fix_point, `scale` arrives inverted, which is exact.
template <class T, tbuf_quantization_kind kind = TBUF_QUANTIZATION_NONE>
struct Integer {
  using Stored = T;

  static HWY_INLINE Floats decode(const std::byte* from) {
    return hn::ConvertTo(floats, load_widened<T>(from));
  }

#ifndef X86
  /// One shuffle puts four elements at the top of their lanes, and converting shifts them down.
  static HWY_INLINE Floats decode(const std::byte* from, std::size_t part)
    requires(sizeof(T) < 4)
  {
    constexpr std::size_t parts = 4 / sizeof(T);
    static constexpr auto picks = [] {
      std::array<std::uint8_t, parts * vector_bytes> made;
      made.fill(0x80);
      for (std::size_t i = 0; i < vector_bytes; ++i) made[i / sizeof(T) * 4 + 4 - sizeof(T) + i % sizeof(T)] = i;
      return made;
    }();
    const uint8x16_t raised = vqtbl1q_u8(load(bytes, from + part / parts * vector_bytes).raw,
                                         load(bytes, &picks[part % parts * vector_bytes]).raw);
    constexpr int shift = 32 - 8 * sizeof(T);
    return Floats(std::is_signed_v<T> ? vcvtq_n_f32_s32(vreinterpretq_s32_u8(raised), shift)
                                      : vcvtq_n_f32_u32(vreinterpretq_u32_u8(raised), shift));
  }
#endif

  /// An int32 has no zero point here.
  static HWY_INLINE Ints encode(Floats v, Floats zero_point, Floats scale) {
#ifndef X86
    // NEON's conversions saturate, and make 0 of NaN.
    if constexpr (kind == TBUF_QUANTIZATION_AFFINE) {
      return Ints(vqaddq_s32(nearest(hn::Div(v, scale)).raw, truncated(zero_point).raw));
    } else if constexpr (kind == TBUF_QUANTIZATION_NONE) {
      return truncated(v);
    } else if constexpr (sizeof(T) < 4) {
      return Ints(vrshrq_n_s32(vcvtmq_s32_f32(hn::Mul(v, hn::Add(scale, scale)).raw), 1));
    }
#endif
    if constexpr (sizeof(T) == 4) {
      if constexpr (kind == TBUF_QUANTIZATION_AFFINE) v = hn::Round(hn::Div(v, scale));
      if constexpr (kind == TBUF_QUANTIZATION_FIX_POINT) {
        const Floats steps = hn::Mul(v, scale);
        v = hn::Floor(steps);
        const auto upward = hn::Ge(hn::Sub(steps, v), hn::Set(floats, 0.5F));
        v = hn::Add(v, hn::IfThenElseZero(upward, hn::Set(floats, 1)));
      }
      return hn::ConvertTo(ints, without_nan(v));
    } else if constexpr (kind == TBUF_QUANTIZATION_AFFINE) {
      return hn::Add(nearest(tamed(hn::Div(v, scale))), truncated(zero_point));
    } else if constexpr (kind == TBUF_QUANTIZATION_FIX_POINT) {
      return round_upward(tamed(hn::Mul(v, scale)), hn::Set(floats, 1));
    } else {
      return truncated(tamed(v));
    }
  }

#ifdef X86
  /// The same with no care for NaN and overflow, for which it gives a lane below -2^29.
  static HWY_INLINE Ints encode_hastily(Floats v, Floats zero_point, Floats scale)
    requires(sizeof(T) < 4)
  {
    if constexpr (kind == TBUF_QUANTIZATION_AFFINE) {
      return truncated(hn::Add(hn::Round(hn::Div(v, scale)), zero_point));
    } else if constexpr (kind == TBUF_QUANTIZATION_FIX_POINT) {
      return round_upward(v, scale);
    } else {
      return truncated(v);
    }
  }
#endif

  /// floor(v * factor + 1/2)
  static HWY_INLINE Ints round_upward(Floats v, Floats factor) {
#if HWY_TARGET <= HWY_AVX3
    // A sum that is rounded downward has the exact sum's floor.
    constexpr int downward = _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC;
    const auto sum = _mm512_fmadd_round_ps(v.raw, factor.raw, _mm512_set1_ps(0.5F), downward);
    return Ints{_mm512_maskz_cvt_roundps_epi32(0xFFFF, sum, downward)};
#else
    // floor(x + 1/2) is (floor(2x) + 1) / 2, in which nothing rounds.
    const Ints halves = truncated(hn::Floor(hn::Mul(v, hn::Add(factor, factor))));
    return hn::Sub(halves, hn::ShiftRight<1>(halves));
#endif
  }
};

/// Every `spacing`th uint8. A whole vector of bytes is read: from the first element on, or with
/// `backward`, up to the last.
template <std::size_t spacing>
struct Channel {
  using Stored = std::array<std::uint8_t, spacing>;

  template <bool backward>
  static HWY_INLINE Floats decode(const std::byte* from) {
    constexpr std::size_t lead = backward ? vector_bytes - 1 - (float_lanes - 1) * spacing : 0;
    struct Picks {
      std::array<std::int32_t, float_lanes> words;  // Brings each 16-byte block its elements.
      std::array<std::uint32_t, float_lanes> bytes;
    };
    alignas(cache_line) static constexpr Picks picks = [] {
      Picks made{};
      for (std::size_t lane = 0; lane < float_lanes; ++lane) {
        const std::size_t word = std::min((lead + lane / 4 * 4 * spacing) / 4, float_lanes - 4);
        made.words[lane] = word + lane % 4;
        made.bytes[lane] = 0x80808000 | (lead + lane * spacing - 4 * word);
      }
      return made;
    }();
    Ints v = load(ints, from - lead);
    if constexpr (float_lanes > 4) {
      v = hn::TableLookupLanes(v, hn::SetTableIndices(ints, picks.words.data()));
    }
    const Bytes picked = hn::TableLookupBytesOr0(hn::BitCast(bytes, v), load(bytes, &picks.bytes));
    return hn::ConvertTo(floats, hn::BitCast(ints, picked));
  }
};
