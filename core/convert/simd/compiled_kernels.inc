// Lists the `kernels` that the enclosing namespace has for each instruction set, the best first.

std::span<const Kernels* const> compiled_kernels() {
#if HWY_ARCH_X86_64
  static constexpr std::array all{
#if HWY_TARGETS & HWY_AVX3
      &N_AVX3::kernels,
#endif
#if HWY_TARGETS & HWY_AVX2
      &N_AVX2::kernels,
#endif
#if HWY_TARGETS & HWY_SSE4
      &N_SSE4::kernels,
#endif
  };
  return all;
#elif HWY_ARCH_ARM_A64
  static constexpr std::array all{&HWY_NAMESPACE::kernels};
  return all;
#else
  return {};
#endif
}
