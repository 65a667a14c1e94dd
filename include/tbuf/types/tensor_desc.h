#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "tbuf/types/dtype.h"
#include "tbuf/types/index.h"
#include "tbuf/types/quantization.h"

namespace tbuf {

/// TensorRT's vectorised formats. The shape stays [N, ..., C, H, W], and C is padded to a multiple
/// of the width: `chw4` is stored as [N, C/4, H, W, 4], and `hwc8` as [N, H, W, C].
enum class Format : tbuf_format {
  linear = TBUF_FORMAT_LINEAR,
  chw2 = TBUF_FORMAT_CHW2,
  chw4 = TBUF_FORMAT_CHW4,
  chw16 = TBUF_FORMAT_CHW16,
  chw32 = TBUF_FORMAT_CHW32,
  hwc8 = TBUF_FORMAT_HWC8,
  hwc16 = TBUF_FORMAT_HWC16,
};

TBUF_API std::string to_string(Format format);
/// Takes the enumerators' names, in any case and with spaces around them.
TBUF_API Format parse_format(std::string_view name);

namespace detail {
struct Geometry;
}

/// What a tensor is, apart from where it is. Immutable and cheap to copy: each `with_` gives a new
/// description, or throws if that would be inconsistent.
class TBUF_API TensorDesc {
 public:
  using Attr = std::variant<std::int64_t, double, std::string>;

  /// The first dimension is the batch. A dimension of -1 is dynamic: a runner's input can have
  /// one, and a buffer cannot.
  TensorDesc(std::string name, std::vector<std::int64_t> shape, DType dtype);

  // Declared so that moving copies, and no description is ever hollow.
  TensorDesc(const TensorDesc&) = default;
  TensorDesc& operator=(const TensorDesc&) = default;

  const std::string& get_name() const;
  const std::vector<std::int64_t>& get_shape() const;
  DType get_dtype() const;
  /// A letter for each dimension, such as "NCHW", or empty.
  const std::string& get_layout() const;
  const Quantization& get_quantization() const;
  Format get_format() const;
  /// In elements. For a vectorised format, C's stride steps over a whole vector.
  const std::vector<std::int64_t>& get_strides() const;

  bool is_dynamic() const;
  /// False if strides leave gaps between the elements or change their order.
  bool is_dense() const;

  // These three throw if the shape is dynamic.
  std::size_t get_element_num() const;
  /// The bytes of the elements when dense, with a format's padding. Byte offsets count in these.
  std::size_t get_data_size() const;
  /// The bytes from the first element to the end of the last, gaps included.
  std::size_t get_storage_size() const;

  [[nodiscard]] TensorDesc with_name(std::string name) const;
  /// The result is dense.
  [[nodiscard]] TensorDesc with_shape(std::vector<std::int64_t> shape) const;
  /// The result is not quantised, unless the dtype stays the same.
  [[nodiscard]] TensorDesc with_dtype(DType dtype) const;
  /// Labels the dimensions, and moves nothing. The letters differ, and their case is ignored.
  [[nodiscard]] TensorDesc with_layout(std::string_view layout) const;
  /// For integer dtypes.
  [[nodiscard]] TensorDesc with_quantization(Quantization quantization) const;
  /// Needs rank 4 or more, and no strides.
  [[nodiscard]] TensorDesc with_format(Format format) const;
  /// In elements, none negative. An empty list makes it dense.
  [[nodiscard]] TensorDesc with_strides(std::vector<std::int64_t> strides) const;

  /// XIR's attributes. "fix_point" is the quantisation, and "device" is the URI of the runner that
  /// supplied the description.
  [[nodiscard]] TensorDesc with_attr(const std::string& key, Attr value) const;
  bool has_attr(std::string_view key) const;

  /// `T` is a string, or a number type that holds the value.
  template <class T>
  T get_attr(std::string_view key) const {
    const Attr value = find_attr(key);
    if constexpr (std::is_arithmetic_v<T>) {
      using Range = std::conditional_t<std::is_floating_point_v<T> || std::is_same_v<T, bool>,
                                       std::int64_t, T>;
      const auto* whole = std::get_if<std::int64_t>(&value);
      if (whole != nullptr && std::in_range<Range>(*whole)) return static_cast<T>(*whole);
      const auto* real = std::get_if<double>(&value);
      if (real != nullptr && std::is_floating_point_v<T>) return static_cast<T>(*real);
    } else if (const auto* text = std::get_if<std::string>(&value)) {
      return *text;
    }
    refuse_attr_type(key);
  }

  /// "'image' int8 [4, 3, 224, 224] NCHW, fix_point 6"
  std::string to_string() const;

  /// Compares all but the attributes.
  bool operator==(const TensorDesc& other) const;

 private:
  friend struct detail::Geometry;
  struct State;

  TBUF_LOCAL explicit TensorDesc(State state);
  Attr find_attr(std::string_view key) const;
  [[noreturn]] void refuse_attr_type(std::string_view key) const;

  std::shared_ptr<const State> state_;
};

}  // namespace tbuf
