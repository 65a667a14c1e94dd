#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/convert/plan/plan.h"
#include "core/frame/simd/kernels.h"
#include "tbuf/abi/preprocessing.h"
#include "tbuf/types/copy_options.h"
#include "tbuf/types/tensor_desc.h"

namespace tbuf::frame {

/// How levels become the elements of one description. It is immutable, so calls and threads share
/// it. The converting copy does the arithmetic: usually once, for a table of each level's result.
class Output {
 public:
  /// Throws `invalid_argument` unless `count` frames can fill the first items of `desc`.
  Output(const TensorDesc& desc, std::size_t count, const std::vector<float>& mean,
         const std::vector<float>& stddev);
  Output(const Output&) = delete;
  Output& operator=(const Output&) = delete;

  bool is_for(const TensorDesc& desc, std::size_t count, const std::vector<float>& mean,
              const std::vector<float>& stddev) const;

  /// The items that the frames fill, or all of them if neighbours share a byte.
  const TensorDesc& filled() const { return filled_; }
  /// The first of them, if the batch is the first axis.
  const TensorDesc& item() const { return item_; }
  /// The bytes from one frame's first element to the next one's, and to the end of its own last.
  std::size_t item_pitch() const { return item_pitch_; }
  std::size_t item_span() const { return item_span_; }
  bool has_batch_first() const { return batch_first_; }

  /// A call's description, with only the members that depend on the output filled in.
  const tbuf_preprocessing& work() const { return work_; }
  const CopyOptions& normalization() const { return normalization_; }

  /// False if a table cannot say what the elements are, because they share bytes, or their scale
  /// varies with more than the channel. Of `work()`, only the sizes are then filled in.
  bool has_table() const { return !results_.empty(); }

  /// Each channel's results if they are bytes, which the host looks up faster than it computes.
  std::span<const ByteTable> byte_tables() const { return byte_tables_; }
  /// A step, yet to be given its box, from levels to elements. With `byte_tables`, it only moves
  /// what was looked up.
  const tbuf_conversion& level_step() const { return level_step_; }

  /// The same tensor as plain, dense levels, from which a converting copy makes the elements.
  TensorDesc as_levels() const;

 private:
  void tabulate();

  TensorDesc desc_;
  std::size_t count_;
  CopyOptions normalization_;
  std::string layout_;
  TensorDesc filled_;
  TensorDesc item_;
  bool batch_first_ = false;
  std::size_t item_pitch_ = 0;
  std::size_t item_span_ = 0;
  std::optional<convert::Plan> table_plan_;  // It owns the arrays of `level_step_`.
  tbuf_conversion level_step_{sizeof(tbuf_conversion), TBUF_ARITHMETIC_MOVE, TBUF_UINT8,
                              TBUF_UINT8};
  std::vector<std::uint8_t> results_;
  std::vector<ByteTable> byte_tables_;
  tbuf_preprocessing work_{sizeof(tbuf_preprocessing)};
};

}  // namespace tbuf::frame
