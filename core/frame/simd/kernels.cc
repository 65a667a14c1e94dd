// Compiles the kernels once for each instruction set that the converting copy has.
#include "core/frame/simd/kernels.h"

#include <algorithm>

#include "core/convert/simd/instruction_sets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/frame/simd/kernels.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#if TBUF_TARGET_HAS_KERNELS

HWY_BEFORE_NAMESPACE();
namespace tbuf::frame::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

#include "core/frame/simd/vectors.inc"
#if HWY_ARCH_ARM_A64
#include "core/frame/simd/neon_steps.inc"
#else
#include "core/frame/simd/x86_steps.inc"
#endif
#include "core/frame/simd/level_kernels.inc"
#include "core/frame/simd/resize_kernels.inc"

constexpr Kernels kernels{
    .name = TBUF_TARGET_NAME,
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

#include "core/convert/simd/compiled_kernels.inc"

}  // namespace tbuf::frame
#endif
