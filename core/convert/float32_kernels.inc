// Passes to and from float32. kernels.cc includes this once for each instruction set.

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
// `Stored` has the element's size. `decode` reads one vector's worth, and may leave a NaN
// signalling. `encode` turns one vector into lanes that pack to `Stored`.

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
  using Stored = std::conditional_t<Format::sign == 7, std::uint8_t, std::uint16_t>;
  static constexpr int shift = Float32::fraction - Format::fraction;
  static constexpr int sign_shift = Float32::sign - Format::sign;
  static constexpr std::uint32_t rebias = Float32::bias - Format::bias;
  static constexpr std::uint32_t smallest_normal = (rebias + 1) << Float32::fraction;

  static HWY_INLINE Floats decode(const std::byte* from) {
    const Ints bits = load_widened<Stored>(from);
    if constexpr (rebias == 0) return hn::BitCast(floats, hn::ShiftLeft<shift>(bits));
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
    if constexpr (rebias == 0) return hn::IfThenElse(is_number, round_off(bits, 0), nan);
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

/// Truncates. NaN gives 0, and numbers beyond int32 give some value beyond 16 bits with their sign.
HWY_INLINE Ints to_small_integer(Floats v) {
#ifdef X86
  // What x86 cannot convert becomes the most negative integer.
  const Floats capped = hn::IfThenElseZero(hn::Eq(v, v), hn::Min(v, hn::Set(floats, 0x1p20F)));
  return Ints{X86(cvttps_epi32)(capped.raw)};
#else
  return hn::ConvertTo(ints, v);
#endif
}

template <class T, tbuf_quantization_kind kind = TBUF_QUANTIZATION_NONE>
struct Integer {
  using Stored = T;

  static HWY_INLINE Floats decode(const std::byte* from) {
    return hn::ConvertTo(floats, load_widened<T>(from));
  }

  /// For fix_point, `scale` arrives inverted, which is exact. An int32 has no zero point here.
  static HWY_INLINE Ints encode(Floats v, Floats zero_point, Floats scale) {
    const Floats half = hn::Set(floats, 0.5F);
    if constexpr (sizeof(T) == 4) {
      if constexpr (kind == TBUF_QUANTIZATION_AFFINE) v = hn::Round(hn::Div(v, scale));
      if constexpr (kind == TBUF_QUANTIZATION_FIX_POINT) {
        const Floats steps = hn::Mul(v, scale);
        v = hn::Floor(steps);
        v = hn::Add(v, hn::IfThenElseZero(hn::Ge(hn::Sub(steps, v), half), hn::Set(floats, 1)));
      }
      return hn::ConvertTo(ints, without_nan(v));
    } else if constexpr (kind == TBUF_QUANTIZATION_AFFINE) {
      return to_small_integer(hn::Add(hn::Round(hn::Div(without_nan(v), scale)), zero_point));
    } else if constexpr (kind == TBUF_QUANTIZATION_FIX_POINT) {
#if HWY_TARGET <= HWY_AVX3
      // A sum that is rounded downward has the exact sum's floor.
      constexpr int downward = _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC;
      const Floats sum{_mm512_fmadd_round_ps(v.raw, scale.raw, half.raw, downward)};
      return Ints{_mm512_maskz_cvt_roundps_epi32(
          hn::Eq(v, v).raw, hn::Min(sum, hn::Set(floats, 0x1p20F)).raw, downward)};
#else
      // floor(x + 1/2) is (floor(2x) + 1) / 2, in which nothing rounds.
      const Floats doubled = hn::Floor(hn::Mul(v, hn::Add(scale, scale)));
      const Ints halves = to_small_integer(doubled);
      return hn::Sub(halves, hn::ShiftRight<1>(halves));
#endif
    } else {
      return to_small_integer(v);
    }
  }
};

// ---- Loops ----

/// Calls `body` with a function that gives the offset and the scale at an element.
template <class Body>
HWY_INLINE void with_operands(Operands operands, Body body) {
  if (operands.per_element) {
    body([operands](std::size_t at, Floats& offset, Floats& scale) HWY_ATTR {
      offset = hn::LoadU(floats, operands.offsets + at);
      scale = hn::LoadU(floats, operands.scales + at);
    });
  } else {
    body([](std::size_t, Floats&, Floats&) HWY_ATTR {});
  }
}

template <class Codec>
void decode(const std::byte* from, std::byte* to, std::size_t count, Operands operands,
            bool stream) {
  stream = stream && starts_line(to);
  with_operands(operands, [=](auto fetch) HWY_ATTR {
    Floats offset = hn::Set(floats, *operands.offsets);
    Floats scale = hn::Set(floats, *operands.scales);
    for (std::size_t first = 0; first < count; first += 4 * float_lanes) {
      UNROLLED for (std::size_t part = 0; part < 4; ++part) {
        const std::size_t at = first + part * float_lanes;
        fetch(at, offset, scale);
        // With no stage this is (x - 0) * 1, which only makes a NaN quiet.
        const Floats value = Codec::decode(from + at * sizeof(typename Codec::Stored));
        store(hn::Mul(hn::Sub(value, offset), scale), to + at * sizeof(float), stream);
      }
    }
  });
}

template <class Codec, tbuf_quantization_kind kind = TBUF_QUANTIZATION_NONE>
void encode(const std::byte* from, std::byte* to, std::size_t count, Operands operands,
            bool stream) {
  using Stored = typename Codec::Stored;
  constexpr std::size_t parts = sizeof(float) / sizeof(Stored);
  stream = stream && starts_line(to);
  operands.per_element = operands.per_element && kind == TBUF_QUANTIZATION_AFFINE;
  with_operands(operands, [=](auto fetch) HWY_ATTR {
    const float given = *operands.scales;
    Floats offset = hn::Set(floats, *operands.offsets);
    Floats scale = hn::Set(floats, kind == TBUF_QUANTIZATION_FIX_POINT ? 1 / given : given);
    for (std::size_t first = 0; first < count; first += parts * float_lanes) {
      if constexpr (requires { Codec::encode_packed(from); }) {
        store(Codec::encode_packed(from + first * sizeof(float)), to + first * sizeof(Stored),
              stream);
      } else {
        Ints lanes[parts];
        UNROLLED for (std::size_t part = 0; part < parts; ++part) {
          const std::size_t at = first + part * float_lanes;
          fetch(at, offset, scale);
          lanes[part] = Codec::encode(load(floats, from + at * sizeof(float)), offset, scale);
        }
        store(pack<Stored>(lanes), to + first * sizeof(Stored), stream);
      }
    }
  });
}

Pass find_decode(tbuf_dtype from) {
  switch (from) {
    case TBUF_BOOLEAN:
      return decode<Truth>;
    case TBUF_INT8:
      return decode<Integer<std::int8_t>>;
    case TBUF_UINT8:
      return decode<Integer<std::uint8_t>>;
    case TBUF_INT16:
      return decode<Integer<std::int16_t>>;
    case TBUF_UINT16:
      return decode<Integer<std::uint16_t>>;
    case TBUF_INT32:
      return decode<Integer<std::int32_t>>;
    case TBUF_FLOAT16:
      return decode<Half>;
    case TBUF_BFLOAT16:
      return decode<SmallFloat<BFloat16>>;
    case TBUF_FLOAT32:
      return decode<Single>;
    case TBUF_FLOAT8_E4M3FN:
      return decode<SmallFloat<Float8E4M3>>;
    case TBUF_FLOAT8_E5M2:
      return decode<SmallFloat<Float8E5M2>>;
    default:
      return nullptr;
  }
}

template <class T>
Pass find_integer_encode(tbuf_quantization_kind kind) {
  constexpr auto fix_point = TBUF_QUANTIZATION_FIX_POINT;
  constexpr auto affine = TBUF_QUANTIZATION_AFFINE;
  if (kind == fix_point) return encode<Integer<T, fix_point>, fix_point>;
  if (kind == affine) return encode<Integer<T, affine>, affine>;
  return encode<Integer<T>>;
}

Pass find_encode(tbuf_dtype to, tbuf_quantization_kind kind) {
  switch (to) {
    case TBUF_BOOLEAN:
      return encode<Truth>;
    case TBUF_INT8:
      return find_integer_encode<std::int8_t>(kind);
    case TBUF_UINT8:
      return find_integer_encode<std::uint8_t>(kind);
    case TBUF_INT16:
      return find_integer_encode<std::int16_t>(kind);
    case TBUF_UINT16:
      return find_integer_encode<std::uint16_t>(kind);
    case TBUF_INT32:
      return find_integer_encode<std::int32_t>(kind);
    case TBUF_FLOAT16:
      return encode<Half>;
    case TBUF_BFLOAT16:
      return encode<SmallFloat<BFloat16>>;
    case TBUF_FLOAT8_E4M3FN:
      return encode<SmallFloat<Float8E4M3>>;
    case TBUF_FLOAT8_E5M2:
      return encode<SmallFloat<Float8E5M2>>;
    default:
      return nullptr;
  }
}
