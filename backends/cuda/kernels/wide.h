// Casts between 64 bits and 32, which do not pass through float32 as other values do.
#pragma once

#include "backends/cuda/kernels/groups.h"

namespace tbuf::cuda {

/// Calls `visit(from, to)` with both as constants, if they are the 64-bit dtype and the 32-bit one
/// of a kind.
template <class Visit>
TBUF_ON_GPU bool with_wide_cast(tbuf_dtype from, tbuf_dtype to, Visit visit) {
  const auto attempt = [&]<tbuf_dtype one, tbuf_dtype other>() {
    if (from != one || to != other) return false;
    visit(std::integral_constant<tbuf_dtype, one>{}, std::integral_constant<tbuf_dtype, other>{});
    return true;
  };
  return attempt.template operator()<TBUF_FLOAT64, TBUF_FLOAT32>() ||
         attempt.template operator()<TBUF_FLOAT32, TBUF_FLOAT64>() ||
         attempt.template operator()<TBUF_INT64, TBUF_INT32>() ||
         attempt.template operator()<TBUF_INT32, TBUF_INT64>();
}

/// convert::cast, with the GPU's own rounding of a float64 that is no NaN.
template <tbuf_dtype from, tbuf_dtype to>
TBUF_ON_GPU convert::Bits cast_element(convert::Bits bits) {
  if (from == TBUF_FLOAT64 &&
      (bits & convert::Float64::magnitude_mask) <= convert::Float64::overflow) {
    return convert::same_bits<std::uint32_t>(static_cast<float>(convert::same_bits<double>(bits)));
  }
  return convert::cast(from, to, bits);
}

template <tbuf_dtype from, tbuf_dtype to>
TBUF_ON_GPU void cast_pairs(const WideArguments& arguments, Block block) {
  constexpr int pairs = wide_block_pairs / block_threads;
  using From =
      Vector<std::conditional_t<convert::width_of(from) == 64, std::uint64_t, std::uint32_t>, 2>;
  using To =
      Vector<std::conditional_t<convert::width_of(to) == 64, std::uint64_t, std::uint32_t>, 2>;
  block.each_thread([&](unsigned thread) {
    const auto index = [&](int p) {
      return std::uint64_t{block.index} * wide_block_pairs + p * block_threads + thread;
    };
    From read[pairs]{};
    each_group<pairs>([&](int p) {
      if (index(p) < arguments.pairs)
        read[p] = load<From>(arguments.from + index(p) * sizeof(From));
    });
    each_group<pairs>([&](int p) {
      To written;
      each_group<2>([&](int e) { written.at[e] = cast_element<from, to>(read[p].at[e]); });
      if (index(p) < arguments.pairs) store(arguments.to + index(p) * sizeof(To), written);
    });
  });
}

TBUF_ON_GPU void cast_wide(const WideArguments& arguments, Block block) {
  with_wide_cast(arguments.from_dtype, arguments.to_dtype, [&]<class From, class To>(From, To) {
    cast_pairs<From::value, To::value>(arguments, block);
  });
}

}  // namespace tbuf::cuda
