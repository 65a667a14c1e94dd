#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "tbuf/abi/base.h"

namespace tbuf {

/// How integers stand for real numbers: real = (integer - zero_point) * scale. Quantising
/// saturates, and NaN becomes the zero point.
class TBUF_API Quantization {
 public:
  enum class Kind : std::int32_t {
    none = TBUF_QUANTIZATION_NONE,
    fix_point = TBUF_QUANTIZATION_FIX_POINT,
    affine = TBUF_QUANTIZATION_AFFINE,
  };

  /// None: an integer is its own value.
  Quantization() = default;

  /// Scale 2^-position, with ties rounded upward, as AMD's DPU does. From -126 to 126.
  static Quantization fix_point(int position);

  /// ONNX's QuantizeLinear: x / scale, with ties to even. The scale is positive and finite.
  static Quantization affine(float scale, std::int32_t zero_point = 0);

  /// The same with a scale for each index of `axis`, which counts from the end if negative.
  /// `zero_points` holds one for each scale, one for all, or none for zeros.
  static Quantization affine(std::vector<float> scales, std::vector<std::int32_t> zero_points,
                             int axis);

  Kind kind() const { return kind_; }
  /// 0 unless the kind is `fix_point`.
  int position() const { return position_; }
  const std::vector<float>& scales() const { return scales_; }
  /// As many as there are scales.
  const std::vector<std::int32_t>& zero_points() const { return zero_points_; }
  /// Empty when one scale serves the whole tensor. Never negative once a tensor holds it.
  std::optional<int> axis() const { return axis_; }

  std::string to_string() const;

  explicit operator bool() const { return kind_ != Kind::none; }
  friend bool operator==(const Quantization&, const Quantization&) = default;

 private:
  Kind kind_ = Kind::none;
  int position_ = 0;
  std::optional<int> axis_;
  std::vector<float> scales_;
  std::vector<std::int32_t> zero_points_;
};

}  // namespace tbuf
