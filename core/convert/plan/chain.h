#pragma once

#include <array>

#include "core/convert/simd/kernels.h"
#include "tbuf/abi/conversion.h"

namespace tbuf::convert {

/// The dtype that stands for it in a chain, where 4-bit integers have a byte each.
constexpr tbuf_dtype unpacked(tbuf_dtype dtype) {
  return dtype == TBUF_INT4 ? TBUF_INT8 : dtype == TBUF_UINT4 ? TBUF_UINT8 : dtype;
}

/// Converts runs of dense elements. Dtypes meet in float32, float64 or int64, so a few passes serve
/// every pair: one where a side has that type, else several over a piece that stays in the cache.
class Chain {
 public:
  enum Stage { dequantize, normalize, quantize, no_stage };
  using StageOperands = std::array<Operands, no_stage>;

  Chain(const tbuf_conversion& step, const Kernels& kernels);

  /// False for the few steps that the kernels cannot compute exactly.
  bool is_complete() const { return complete_; }
  /// True if the bits stay as they are. It must not be run then.
  bool is_empty() const { return length_ == 0; }

  /// Makes a run take every `spacing`th element of its source, if a kernel can.
  void try_spacing(std::int64_t spacing);
  int from_spacing() const { return from_spacing_; }

  int from_bytes() const { return from_bytes_; }
  int to_bytes() const { return to_bytes_; }

  void run(const std::byte* from, std::byte* to, std::size_t count, const StageOperands& operands,
           const Traffic& traffic) const;

 private:
  struct Link {
    Pass pass;
    Stage stage;
  };

  void add(Pass pass, Stage stage = no_stage);
  void add_cast(tbuf_dtype from, tbuf_dtype to);
  void add_decoding(tbuf_dtype from, Stage stage);
  void add_encoding(tbuf_dtype to);
  void add_float32_stages(const tbuf_conversion& step);
  void add_float64_stages(const tbuf_conversion& step);

  /// Converts whole blocks, the first of which is element `first` to the operands.
  void run_blocks(const std::byte* from, std::byte* to, std::size_t count,
                  const StageOperands& operands, std::size_t first, const Traffic& traffic) const;

  const Kernels& kernels_;
  std::array<Link, 5> links_;
  int length_ = 0;
  bool complete_ = true;
  int from_bytes_;
  int to_bytes_;
  int from_spacing_ = 1;
};

}  // namespace tbuf::convert
