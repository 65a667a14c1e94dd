// The kernel for any step. It finds each element by itself, but a thread takes several through each
// stage together, so that their loads overlap and it decides what to do once for them all.
#pragma once

#include <algorithm>

#include "backends/cuda/kernels/wide.h"

namespace tbuf::cuda {

/// A thread's elements. Those past the step's end repeat its last one, and are not stored.
class ScatteredElements {
 public:
  TBUF_ON_GPU ScatteredElements(const GeneralArguments& arguments, std::uint32_t first)
      : arguments_(arguments), step_(arguments.step), first_(first) {}

  TBUF_ON_GPU void read() {
    if (step_.arithmetic == TBUF_ARITHMETIC_ZERO) return;
    const Address base = arguments_.from;
    const int width = arguments_.from_width;
    std::int64_t from[count];
    locate(arguments_.from_walk, from);
    const bool is_done = with_aligned_unit(base, width, [&]<class Unit>(Unit) {
      each_group<count>([&](int i) { bits_[i] = load<Unit>(base + from[i] * sizeof(Unit)); });
    });
    if (!is_done) each_group<count>([&](int i) { bits_[i] = load_in_bytes(base, width, from[i]); });
  }

  TBUF_ON_GPU void convert() {
    if (step_.arithmetic == TBUF_ARITHMETIC_MOVE || step_.arithmetic == TBUF_ARITHMETIC_ZERO)
      return;
    const auto cast = [&]<class From, class To>(From, To) {
      each_group<count>([&](int i) { bits_[i] = cast_element<From::value, To::value>(bits_[i]); });
    };
    if (step_.arithmetic == TBUF_ARITHMETIC_CAST &&
        with_wide_cast(step_.from_dtype, step_.to_dtype, cast))
      return;
    // This code is too long to unroll, so the elements take turns in the first register.
    TBUF_NO_UNROLL
    for (int turn = 0; turn < count; ++turn) {
      const convert::Bits result = convert::convert_element(recipe_at(ordinal(turn)), bits_[0]);
      each_group<count - 1>([&](int i) { bits_[i] = bits_[i + 1]; });
      bits_[count - 1] = result;
    }
  }

  TBUF_ON_GPU void write() const {
    const Address base = arguments_.to;
    std::int64_t to[count];
    locate(arguments_.to_walk, to);
    const auto each_real_one = [&](auto visit) {
      each_group<count>([&](int i) {
        if (first_ + i * block_threads <= arguments_.last) visit(to[i], bits_[i]);
      });
    };
    const bool is_done = with_aligned_unit(base, arguments_.to_width, [&]<class Unit>(Unit) {
      each_real_one([&](std::int64_t index, convert::Bits bits) {
        store<Unit>(base + index * sizeof(Unit), bits);
      });
    });
    if (!is_done)
      each_real_one([&](std::int64_t index, convert::Bits bits) { store_in_bytes(index, bits); });
  }

 private:
  static constexpr int count = general_thread_elements;

  /// Calls `visit` with an integer of `width` bits, if one access can move such an element.
  template <class Visit>
  TBUF_ON_GPU static bool with_aligned_unit(Address base, int width, Visit visit) {
    const auto attempt = [&](auto unit) {
      if (width != 8 * sizeof unit || base % sizeof unit != 0) return false;
      visit(unit);
      return true;
    };
    return attempt(std::uint64_t{}) || attempt(std::uint32_t{}) || attempt(std::uint16_t{}) ||
           attempt(std::uint8_t{});
  }

  TBUF_ON_GPU static convert::Bits load_in_bytes(Address base, int width, std::int64_t index) {
    if (width == 4) return load<std::uint8_t>(base + index / 2) >> (index & 1) * 4 & 0xF;
    const unsigned size = width / 8;
    convert::Bits bits = 0;
    TBUF_NO_UNROLL
    for (unsigned i = 0; i < size; ++i)
      bits |= convert::Bits{load<std::uint8_t>(base + index * size + i)} << 8 * i;
    return bits;
  }

  TBUF_ON_GPU void store_in_bytes(std::int64_t index, convert::Bits bits) const {
    if (arguments_.to_width == 4) {
      if ((index & 1) != arguments_.half) return;
      const Address at = arguments_.to + index / 2;
      const unsigned shift = arguments_.half * 4;
      return store<std::uint8_t>(at, (load<std::uint8_t>(at) & 0xF0 >> shift) | bits << shift);
    }
    const unsigned size = arguments_.to_width / 8;
    TBUF_NO_UNROLL
    for (unsigned i = 0; i < size; ++i)
      store<std::uint8_t>(arguments_.to + index * size + i, bits >> 8 * i);
  }

  TBUF_ON_GPU std::uint32_t ordinal(int i) const {
    return std::min(first_ + i * block_threads, arguments_.last);
  }

  TBUF_ON_GPU void locate(const GeneralArguments::Walk& walk,
                          std::int64_t (&indices)[count]) const {
    std::uint32_t turns[count];
    each_group<count>([&](int i) {
      turns[i] = ordinal(i);
      indices[i] = walk.offset + turns[i] * walk.step;
    });
    TBUF_NO_UNROLL
    for (int axis = step_.rank - 1; axis > 0; --axis) {
      each_group<count>([&](int i) {
        turns[i] = arguments_.sizes[axis].quotient(turns[i]);
        indices[i] += turns[i] * walk.jumps[axis];
      });
    }
  }

  TBUF_ON_GPU convert::Recipe recipe_at(std::uint32_t rest) const {
    convert::Recipe recipe = arguments_.recipe;
    if (!arguments_.has_arrays) return recipe;
    convert::Place place = convert::origin(step_);
    TBUF_NO_UNROLL
    for (int axis = step_.rank - 1; axis >= 0; --axis) {
      place = convert::advance(step_, place, axis, arguments_.sizes[axis].split(rest));
    }
    const auto look_up = [](const GeneralArguments::Arrays& arrays, std::int64_t index,
                            float& first, auto& second) {
      if (arrays.first == 0) return;
      first = load<float>(arrays.first + 4 * index);
      second = load<std::remove_reference_t<decltype(second)>>(arrays.second + 4 * index);
    };
    look_up(arguments_.dequantize, place.dequantize, recipe.dequantize.scale,
            recipe.dequantize.zero_point);
    look_up(arguments_.normalize, place.normalize, recipe.mean, recipe.factor);
    look_up(arguments_.quantize, place.quantize, recipe.quantize.scale, recipe.quantize.zero_point);
    return recipe;
  }

  const GeneralArguments& arguments_;
  const tbuf_conversion& step_;
  const std::uint32_t first_;
  convert::Bits bits_[count]{};
};

TBUF_ON_GPU void convert_general(const GeneralArguments& arguments, Block block) {
  block.each_thread([&](unsigned thread) {
    const std::uint32_t first = block.index * general_block_elements + thread;
    if (first > arguments.last) return;
    ScatteredElements elements(arguments, first);
    elements.read();
    elements.convert();
    elements.write();
  });
}

}  // namespace tbuf::cuda
