// The vectors that the kernels share. kernels.cc includes this once for each instruction set.

#undef UNROLLED
#define UNROLLED _Pragma("GCC unroll 16")

constexpr hn::ScalableTag<std::uint8_t> bytes;
constexpr hn::ScalableTag<std::int16_t> shorts;
constexpr hn::ScalableTag<std::int32_t> ints;
constexpr hn::Rebind<std::uint8_t, hn::ScalableTag<std::int16_t>> byte_per_short;
using Bytes = hn::Vec<decltype(bytes)>;
using Shorts = hn::Vec<decltype(shorts)>;
using Ints = hn::Vec<decltype(ints)>;

constexpr int vector_bytes = hn::MaxLanes(bytes);
constexpr int short_lanes = vector_bytes / 2;
constexpr int blocks = vector_bytes / block_bytes;

HWY_INLINE Shorts splat(int value) { return hn::Set(shorts, static_cast<std::int16_t>(value)); }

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
