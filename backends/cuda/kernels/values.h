// convert::convert_element for dtypes that float32 holds, rearranged so that it keeps up with
// memory: a thread decides what to do once for its 16 elements, and does it without branches.
#pragma once

#include <cmath>

#include "backends/cuda/kernels/groups.h"

namespace tbuf::cuda {

using convert::same_bits;

TBUF_ON_GPU float from_float16(std::uint32_t bits) {
#ifdef __CUDA_ARCH__
  float value;  // The GPU's own conversion differs only in dropping a NaN's sign and payload.
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(static_cast<std::uint16_t>(bits)));
  return value == value ? value : same_bits<float>(bits >> 15 << 31 | 0x7FC00000 | bits << 13);
#else
  return convert::widen<float, convert::Float16>(bits);
#endif
}

TBUF_ON_GPU std::uint32_t to_float16(float value) {
#ifdef __CUDA_ARCH__
  std::uint16_t half;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(half) : "f"(value));
  const auto bits = same_bits<std::uint32_t>(value);
  return value == value ? half : (bits >> 16 & 0x8000) | 0x7E00 | (bits >> 13 & 0x3FF);
#else
  return convert::narrow<convert::Float16>(value);
#endif
}

TBUF_ON_GPU float clamp(float value, float lowest, float highest) {
  return std::fmin(std::fmax(value, lowest), highest);
}

/// value / scale, correctly rounded wherever that decides a 16-bit integer. The first correction
/// brings the quotient within one unit of the last place, and by Markstein's theorem the second
/// then rounds it correctly. The GPU's own division takes a slow path for every zero.
TBUF_ON_GPU float divide(float value, const Channel::Quantize& by) {
  const float dividend = clamp(value, -0x1p64F, 0x1p64F);
  float quotient = dividend * by.reciprocal;
  quotient = std::fma(std::fma(-quotient, by.scale, dividend), by.reciprocal, quotient);
  return std::fma(std::fma(-quotient, by.scale, dividend), by.reciprocal, quotient);
}

/// Converts a thread's elements in place. With `mixed` each has a channel of its own; without, a
/// group has its first element's.
template <bool mixed>
class Values {
 public:
  TBUF_ON_GPU Values(const Arithmetic& arithmetic, const PerElement<std::uint32_t>& channels)
      : how_(arithmetic), channels_(channels) {}

  TBUF_ON_GPU void convert(PerElement<std::uint32_t>& bits) {
    if (how_.moves) return;
    decode(bits);
    if (how_.normalizes) {
      each_with<&Channel::normalize>([&](int g, int e, Channel::Normalize stage) {
        float& value = values_[g][e];
        if (!std::isnan(value)) value = (value - stage.mean) * stage.factor;
      });
    }
    encode(bits);
  }

 private:
  template <auto stage, class Visit>
  TBUF_ON_GPU void each_with(Visit visit) const {
    const Channel* const table =
        how_.table != 0 ? array_at<Channel>(how_.table, how_.last_channel + 1) : how_.channels;
    each_element([&](int g, int e) { visit(g, e, table[channels_[g][mixed ? e : 0]].*stage); });
  }

  TBUF_ON_GPU void decode(const PerElement<std::uint32_t>& bits) {
    const auto all = [&](auto value_of) {
      each_element([&](int g, int e) { values_[g][e] = value_of(bits[g][e]); });
    };
    const tbuf_dtype dtype = how_.from_dtype;
    if (dtype == TBUF_FLOAT32) {
      all([](std::uint32_t x) { return same_bits<float>(x); });
    } else if (!convert::is_float(dtype) && dtype != TBUF_BOOLEAN) {
      each_with<&Channel::dequantize>([&](int g, int e, Channel::Dequantize stage) {
        const auto whole = static_cast<std::int32_t>((bits[g][e] ^ how_.from_sign) - stage.offset);
        values_[g][e] = static_cast<float>(whole) * stage.scale;
      });
    } else if (dtype == TBUF_FLOAT16) {
      all([](std::uint32_t x) { return from_float16(x); });
    } else if (dtype == TBUF_BFLOAT16) {
      all([](std::uint32_t x) { return same_bits<float>(x << 16); });
    } else if (dtype == TBUF_FLOAT8_E5M2) {
      all([](std::uint32_t x) { return from_float16(x << 8); });
    } else if (dtype == TBUF_FLOAT8_E4M3FN) {
      all([](std::uint32_t x) { return convert::widen<float, convert::Float8E4M3>(x); });
    } else {
      all([](std::uint32_t x) { return x != 0 ? 1.0F : 0.0F; });
    }
  }

  TBUF_ON_GPU void encode(PerElement<std::uint32_t>& bits) {
    const auto all = [&](auto bits_of) {
      each_element([&](int g, int e) { bits[g][e] = bits_of(values_[g][e]); });
    };
    const tbuf_dtype dtype = how_.to_dtype;
    if (dtype == TBUF_FLOAT32) {
      all([](float x) { return same_bits<std::uint32_t>(x) | (std::isnan(x) ? 0x400000 : 0); });
    } else if (!convert::is_float(dtype) && dtype != TBUF_BOOLEAN) {
      encode_integers(bits);
    } else if (dtype == TBUF_FLOAT16) {
      all([](float x) { return to_float16(x); });
    } else if (dtype == TBUF_BFLOAT16) {
      all([](float x) { return convert::narrow<convert::BFloat16>(x); });
    } else if (dtype == TBUF_FLOAT8_E5M2) {
      all([](float x) { return convert::narrow<convert::Float8E5M2>(x); });
    } else if (dtype == TBUF_FLOAT8_E4M3FN) {
      all([](float x) { return convert::narrow<convert::Float8E4M3>(x); });
    } else {
      all([](float x) { return x != 0 ? 1U : 0U; });
    }
  }

  TBUF_ON_GPU void encode_integers(PerElement<std::uint32_t>& bits) {
    // Adding this rounds a small number to the nearest even, and leaves it in the low bits.
    constexpr float shifter = 0x1.8p23F;
    if (!how_.quantizes) {  // The scale is then 1.
      each_element([&](int g, int e) { values_[g][e] = std::trunc(values_[g][e]); });
    }
    const float raised_tie = how_.ties_upward ? 0.5F : 1.0F;
    each_with<&Channel::quantize>([&](int g, int e, Channel::Quantize stage) {
      const float value = std::isnan(values_[g][e]) ? 0 : values_[g][e];
      const float steps = clamp(divide(value, stage), stage.lowest, stage.highest);
      float shifted = steps + shifter;
      if (steps - (shifted - shifter) == raised_tie) shifted += 1;
      bits[g][e] = same_bits<std::uint32_t>(shifted + (how_.to_lowest - stage.lowest));
    });
  }

  const Arithmetic& how_;
  const PerElement<std::uint32_t>& channels_;
  PerElement<float> values_;
};

}  // namespace tbuf::cuda
