#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <type_traits>

#include "tbuf/abi/element.h"

namespace tbuf {

enum class DType : std::int32_t {
  boolean = TBUF_BOOLEAN,
  int8 = TBUF_INT8,
  uint8 = TBUF_UINT8,
  int16 = TBUF_INT16,
  uint16 = TBUF_UINT16,
  int32 = TBUF_INT32,
  uint32 = TBUF_UINT32,
  int64 = TBUF_INT64,
  uint64 = TBUF_UINT64,
  float16 = TBUF_FLOAT16,
  bfloat16 = TBUF_BFLOAT16,
  float32 = TBUF_FLOAT32,
  float64 = TBUF_FLOAT64,
  float8_e4m3fn = TBUF_FLOAT8_E4M3FN,
  float8_e5m2 = TBUF_FLOAT8_E5M2,
  int4 = TBUF_INT4,  ///< Two to a byte, the first in the low bits.
  uint4 = TBUF_UINT4,
};

/// NumPy's name for it.
TBUF_API std::string to_string(DType dtype);

/// Takes NumPy's names, in any case and with spaces around them.
TBUF_API DType parse_dtype(std::string_view name);

constexpr int bit_width(DType dtype) { return plugin::dtype_bits(static_cast<tbuf_dtype>(dtype)); }

constexpr bool is_floating_point(DType dtype) {
  return dtype >= DType::float16 && dtype <= DType::float8_e5m2;
}

constexpr bool is_integer(DType dtype) {
  return dtype != DType::boolean && !is_floating_point(dtype);
}

/// An element of a float type that C++20 lacks. A converting copy gives its value.
template <DType type>
struct FloatBits {
  static constexpr DType dtype = type;
  std::conditional_t<bit_width(type) == 16, std::uint16_t, std::uint8_t> bits;

  friend bool operator==(FloatBits, FloatBits) = default;
};

/// The dtype whose elements are `T`: a built-in number, or a type with a `dtype` constant.
template <class T>
constexpr DType dtype_of() {
  if constexpr (requires { T::dtype; }) {
    return T::dtype;
  } else {
    return static_cast<DType>(plugin::dtype_code<std::remove_cv_t<T>>());
  }
}

}  // namespace tbuf
