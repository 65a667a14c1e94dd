// What the kernels share. kernels.cc includes this once for each instruction set.

// X86(op) is that intrinsic at the target's width.
#undef X86
#if HWY_TARGET <= HWY_AVX3
#define X86(op) _mm512_##op
#elif HWY_TARGET == HWY_AVX2
#define X86(op) _mm256_##op
#elif HWY_TARGET == HWY_SSE4
#define X86(op) _mm_##op
#endif

template <class T>
using Full = hn::ScalableTag<T>;

constexpr Full<float> floats;
constexpr Full<std::int32_t> ints;
constexpr Full<std::uint32_t> words;
constexpr Full<std::uint8_t> bytes;
using Floats = hn::Vec<Full<float>>;
using Ints = hn::Vec<Full<std::int32_t>>;
using Bytes = hn::Vec<Full<std::uint8_t>>;

constexpr std::size_t vector_bytes = hn::MaxLanes(bytes);
constexpr std::size_t float_lanes = hn::MaxLanes(floats);

template <class D>
HWY_INLINE hn::Vec<D> load(D d, const void* from) {
  const hn::Repartition<std::uint8_t, D> raw;
  return hn::BitCast(d, hn::LoadU(raw, static_cast<const std::uint8_t*>(from)));
}

/// `stream` needs `to` aligned to a vector.
template <class V>
HWY_INLINE void store(V vector, std::byte* to, bool stream) {
  const hn::Repartition<std::uint8_t, hn::DFromV<V>> raw;
  if (stream) {
    hn::Stream(hn::BitCast(raw, vector), raw, reinterpret_cast<std::uint8_t*>(to));
  } else {
    hn::StoreU(hn::BitCast(raw, vector), raw, reinterpret_cast<std::uint8_t*>(to));
  }
}

HWY_INLINE bool starts_line(const std::byte* address, std::int64_t pitch = 0) {
  return (reinterpret_cast<std::uintptr_t>(address) | pitch) % cache_line == 0;
}

#undef UNROLLED
#define UNROLLED _Pragma("GCC unroll 16")
