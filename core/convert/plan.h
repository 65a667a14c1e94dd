#pragma once

#include <span>

#include "tbuf/types/copy_options.h"
#include "tbuf/types/tensor_desc.h"

struct tbuf_conversion;

namespace tbuf::convert {

/// How to turn one tensor into another. Both lie in one piece, at their descriptions' strides.
/// It borrows nothing from its arguments, may be moved, and may be run from several threads.
class Plan {
 public:
  /// Throws `invalid_argument`, naming both tensors, if the copy makes no sense. A source with
  /// fewer batch items fills the destination's first ones.
  Plan(const TensorDesc& from, const TensorDesc& to, const CopyOptions& options);

  /// Whether copying `from.get_data_size()` bytes does the whole job.
  bool is_plain_copy() const;

  /// Whether source item i becomes destination item i by a plan made from those two items alone.
  bool is_itemwise() const;

  /// For a backend's `convert`, in order. None for an empty tensor.
  std::span<const tbuf_conversion> steps() const;

  /// On the host. The two sides must not overlap, and may have any alignment. Allocates nothing.
  void run(const void* from, void* to) const;
};

}  // namespace tbuf::convert
