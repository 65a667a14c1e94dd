// Compiles the kernels once for each instruction set that the converting copy has.
#include "core/frame/simd/kernels.h"

#include <algorithm>

#ifndef HWY_DISABLED_TARGETS
#define HWY_DISABLED_TARGETS (HWY_SSSE3 | HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128)
#define HWY_DISABLE_PCLMUL_AES
#ifndef __x86_64__
#define HWY_COMPILE_ONLY_STATIC
#endif
#endif

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/frame/simd/kernels.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#if HWY_TARGET <= HWY_SSE4 || (HWY_TARGET == HWY_NEON && HWY_ARCH_ARM_A64)

HWY_BEFORE_NAMESPACE();
namespace tbuf::frame::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

#include "core/frame/simd/resize_kernels.inc"
//
#include "core/frame/simd/level_kernels.inc"

constexpr Kernels kernels{
    .name = HWY_TARGET <= HWY_AVX3   ? "AVX-512"
            : HWY_TARGET == HWY_AVX2 ? "AVX2"
            : HWY_TARGET == HWY_SSE4 ? "SSE4"
                                     : "NEON",
    .blocks = blocks,
    .blend_pairs = find_blend_pairs,
    .blend_rows = blend_rows,
    .deinterleave = deinterleave,
    .blend_columns = blend_columns,
    .blend_clipped = blend_clipped,
    .round_levels = round_levels,
    .luma_levels = luma_levels,
    .yuv_levels = yuv_levels,
    .look_up = look_up,
};

}  // namespace
}  // namespace tbuf::frame::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

#if HWY_ONCE
namespace tbuf::frame {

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

}  // namespace tbuf::frame
#endif
