// Passes that go round float32: for the dtypes that it cannot hold, and among narrow integers. They
// are plain loops of a fixed length, which the compiler vectorises. kernels.cc includes this once
// for each instruction set.

#undef UNROLLED_ON_NEON
#if HWY_ARCH_X86
#define UNROLLED_ON_NEON
#else
#define UNROLLED_ON_NEON _Pragma("GCC unroll 8")
#endif

/// Makes each `To` from the element's ordinal, a cache line or more at a time.
template <class From, class To, class Make>
HWY_INLINE void generate(const std::byte* from, std::byte* to, std::size_t count,
                         const Traffic& wanted, Make make) {
  // NEON's vectors are so short that a loop over them costs as much as their work. It takes few
  // enough to unroll, and they then stay in registers.
  constexpr std::size_t step =
      HWY_ARCH_X86 ? block_size : std::max(vector_bytes, cache_line / std::max(sizeof(From), sizeof(To)));
  const Traffic traffic = copy_of(wanted, starts_line(to));
  for (std::size_t first = 0; first < count; first += step) {
    prefetch(from + first * sizeof(From), traffic.read_ahead, step * sizeof(From));
    prefetch(to + first * sizeof(To), traffic.write_ahead, step * sizeof(To));
    alignas(vector_bytes) To made[step];
    UNROLLED_ON_NEON for (std::size_t i = 0; i < step; ++i) made[i] = make(first + i);
    UNROLLED_ON_NEON for (std::size_t at = 0; at < sizeof made; at += vector_bytes) {
      store(load(bytes, reinterpret_cast<std::byte*>(made) + at), to + first * sizeof(To) + at,
            traffic.stream);
    }
  }
}

template <class T>
HWY_INLINE T element(const std::byte* from, std::size_t index) {
  T value;
  std::memcpy(&value, from + index * sizeof(T), sizeof(T));
  return value;
}

template <class To, class From>
HWY_INLINE To saturate(From value) {
  using Limits = std::numeric_limits<To>;
  if constexpr (std::is_floating_point_v<To>) {
    return static_cast<To>(value);
  } else if constexpr (std::is_floating_point_v<From>) {
    constexpr From lowest = Limits::min();
    // The largest that converts. Only a 64-bit integer's limit is beyond it.
    constexpr From highest = Limits::max() - (std::uint64_t{Limits::max()} >> 53);
    const From raised = value > lowest ? value : value == value ? lowest : 0;
    const auto result = static_cast<To>(raised < highest ? raised : highest);
    return sizeof(To) == 8 && value > highest ? Limits::max() : result;
  } else {
    using Own = std::numeric_limits<From>;
    constexpr From lowest = std::cmp_less(Own::min(), Limits::min()) ? Limits::min() : Own::min();
    constexpr From highest = std::cmp_less(Limits::max(), Own::max()) ? Limits::max() : Own::max();
    if constexpr (lowest != Own::min()) value = value > lowest ? value : lowest;
    if constexpr (highest != Own::max()) value = value < highest ? value : highest;
    return static_cast<To>(value);
  }
}

template <class From, class To>
void cast(const std::byte* from, std::byte* to, std::size_t count, const Operands&,
          const Traffic& traffic) {
  generate<From, To>(from, to, count, traffic,
                     [=](std::size_t i) HWY_ATTR { return saturate<To>(element<From>(from, i)); });
}

template <class From>
void cast_to_boolean(const std::byte* from, std::byte* to, std::size_t count, const Operands&,
                     const Traffic& traffic) {
  generate<From, std::uint8_t>(from, to, count, traffic,
                               [=](std::size_t i) HWY_ATTR { return element<From>(from, i) != 0; });
}

/// Clears the low bits, and sets the one above them if any was set.
template <int count, class T>
HWY_INLINE T round_to_odd(T bits) {
  constexpr T low = (T{1} << count) - 1;
  return (bits | ((bits & low) + low)) & ~low;
}

template <class From>
void cast_sticky(const std::byte* from, std::byte* to, std::size_t count, const Operands&,
                 const Traffic& traffic) {
  generate<From, float>(from, to, count, traffic, [=](std::size_t i) HWY_ATTR {
    From value = element<From>(from, i);
    if constexpr (std::is_integral_v<From> && sizeof(From) == 8) {
      const bool fits = (value >> 53) == (std::is_signed_v<From> ? value >> 63 : 0);
      value = fits ? value : round_to_odd<11>(value);
    }
    // With 15 bits of fraction it stays exact as a float32, down to bfloat16's smallest tie.
    const auto bits = std::bit_cast<std::uint64_t>(static_cast<double>(value));
    return static_cast<float>(std::bit_cast<double>(round_to_odd<52 - 15>(bits)));
  });
}

template <class Compute>
HWY_INLINE void apply_wide(const std::byte* from, std::byte* to, std::size_t count,
                           const Operands& operands, const Traffic& wanted, Compute compute) {
  constexpr Full<double> doubles;
  const hn::Rebind<float, Full<double>> halves;
  auto offset = hn::Set(doubles, *operands.offsets);
  auto scale = hn::Set(doubles, *operands.scales);
  const Traffic traffic = copy_of(wanted, starts_line(to));
  for (std::size_t at = 0; at < count; at += hn::MaxLanes(doubles)) {
    if (operands.per_element) {
      offset = hn::PromoteTo(doubles, hn::LoadU(halves, operands.offsets + at));
      scale = hn::PromoteTo(doubles, hn::LoadU(halves, operands.scales + at));
    }
    store(compute(load(doubles, from + at * sizeof(double)), offset, scale),
          to + at * sizeof(double), traffic.stream);
  }
}

void dequantize_wide(const std::byte* from, std::byte* to, std::size_t count,
                     const Operands& operands, const Traffic& traffic) {
  apply_wide(from, to, count, operands, traffic, [](auto v, auto offset, auto scale) HWY_ATTR {
    return hn::Mul(hn::Sub(v, offset), scale);
  });
}

template <tbuf_quantization_kind kind>
void quantize_wide(const std::byte* from, std::byte* to, std::size_t count,
                   const Operands& operands, const Traffic& traffic) {
  apply_wide(from, to, count, operands, traffic, [](auto v, auto offset, auto scale) HWY_ATTR {
    const Full<double> d;
    const auto steps = hn::Div(hn::IfThenElseZero(hn::Eq(v, v), v), scale);
    if constexpr (kind == TBUF_QUANTIZATION_AFFINE) {
      return hn::Add(hn::Round(steps), offset);
    } else {
      const auto floor = hn::Floor(steps);
      const auto upward = hn::Ge(hn::Sub(steps, floor), hn::Set(d, 0.5));
      return hn::Add(floor, hn::IfThenElseZero(upward, hn::Set(d, 1)));
    }
  });
}

template <class T>
void unpack_halves(const std::byte* from, std::byte* to, std::size_t count, const Operands&,
                   const Traffic&) {
  for (std::size_t first = 0; first < count / 2; first += block_size / 2) {
    std::uint16_t pairs[block_size / 2];
    UNROLLED_ON_NEON for (std::size_t i = 0; i < block_size / 2; ++i) {
      const std::uint16_t byte = element<std::uint8_t>(from, first + i);
      const std::uint16_t pair = (byte | byte << 4) & 0x0F0F;
      pairs[i] = std::is_signed_v<T> ? pair | (pair & 0x0808) * 0x1E : pair;
    }
    std::memcpy(to + 2 * first, pairs, sizeof pairs);
  }
}

template <class T>
void pack_halves(const std::byte* from, std::byte* to, std::size_t count, const Operands&,
                 const Traffic&) {
  constexpr T lowest = std::is_signed_v<T> ? -8 : 0;
  constexpr T highest = lowest + 15;
  const auto half = [=](std::size_t i) HWY_ATTR -> std::uint8_t {
    const T value = element<T>(from, i);
    const T raised = value > lowest ? value : lowest;
    return (raised < highest ? raised : highest) & 0xF;
  };
  for (std::size_t first = 0; first < count; first += block_size) {
    std::uint8_t pairs[block_size / 2];
    UNROLLED_ON_NEON for (std::size_t i = 0; i < block_size / 2; ++i) {
      pairs[i] = half(first + 2 * i) | half(first + 2 * i + 1) << 4;
    }
    std::memcpy(to + first / 2, pairs, sizeof pairs);
  }
}

/// `choose` gets a zero of the integer dtype's type.
template <class Choose>
Pass for_integer(tbuf_dtype dtype, Choose choose) {
  switch (dtype) {
    case TBUF_INT8:
      return choose(std::int8_t{});
    case TBUF_UINT8:
      return choose(std::uint8_t{});
    case TBUF_INT16:
      return choose(std::int16_t{});
    case TBUF_UINT16:
      return choose(std::uint16_t{});
    case TBUF_INT32:
      return choose(std::int32_t{});
    case TBUF_UINT32:
      return choose(std::uint32_t{});
    case TBUF_INT64:
      return choose(std::int64_t{});
    case TBUF_UINT64:
      return choose(std::uint64_t{});
    default:
      return nullptr;
  }
}

template <class Hub>
Pass find_cast_from(tbuf_dtype to) {
  if (to == TBUF_BOOLEAN) return cast_to_boolean<Hub>;
  if (to == TBUF_FLOAT32) return cast<Hub, float>;
  return for_integer(to, []<class T>(T) -> Pass { return cast<Hub, T>; });
}

template <class Hub>
Pass find_cast_to(tbuf_dtype from) {
  return for_integer(from, []<class T>(T) -> Pass { return cast<T, Hub>; });
}

Pass find_narrow_cast(tbuf_dtype from, tbuf_dtype to) {
  return for_integer(from, [to]<class From>(From) {
    return for_integer(to, []<class To>(To) -> Pass {
      if constexpr (sizeof(From) <= 2 && sizeof(To) <= 2 && !std::is_same_v<From, To>) {
        return cast<From, To>;
      }
      return nullptr;
    });
  });
}

Pass find_cast(tbuf_dtype from, tbuf_dtype to) {
  if (from == TBUF_FLOAT64) return find_cast_from<double>(to);
  if (to == TBUF_FLOAT64)
    return from == TBUF_FLOAT32 ? cast<float, double> : find_cast_to<double>(from);
  if (from == TBUF_INT64) return find_cast_from<std::int64_t>(to);
  if (to == TBUF_INT64) return find_cast_to<std::int64_t>(from);
  if (to != TBUF_FLOAT32) return find_narrow_cast(from, to);
  if (from == TBUF_UINT32) return cast<std::uint32_t, float>;
  return from == TBUF_UINT64 ? cast<std::uint64_t, float> : nullptr;
}

Pass find_cast_sticky(tbuf_dtype from) {
  if (from == TBUF_FLOAT64) return cast_sticky<double>;
  return for_integer(from, []<class T>(T) -> Pass {
    if constexpr (sizeof(T) >= 4) return cast_sticky<T>;
    return nullptr;
  });
}

Pass find_quantize_wide(tbuf_quantization_kind kind) {
  return kind == TBUF_QUANTIZATION_AFFINE ? quantize_wide<TBUF_QUANTIZATION_AFFINE>
                                          : quantize_wide<TBUF_QUANTIZATION_FIX_POINT>;
}

Pass find_unpack(bool is_signed) {
  return is_signed ? unpack_halves<std::int8_t> : unpack_halves<std::uint8_t>;
}

Pass find_pack(bool is_signed) {
  return is_signed ? pack_halves<std::int8_t> : pack_halves<std::uint8_t>;
}
