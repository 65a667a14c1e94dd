// The descriptions of views: which elements of a tensor they take, and at what strides. Each
// function throws, with the remedy, if its result cannot be described without moving an element.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "tbuf/types/tensor_desc.h"

namespace tbuf::detail {

/// Indices `first`, `first + step` and so on of one axis, all of which exist.
struct AxisRange {
  /// Counts negative numbers from the end, and cuts the range to the axis, as NumPy does.
  AxisRange(const TensorDesc& desc, int given_axis, std::int64_t begin, std::int64_t end,
            std::int64_t given_step);

  int axis;
  std::int64_t first;
  std::int64_t count;
  std::int64_t step;  ///< It is 1 unless there are two indices or more.
};

struct SliceGeometry {
  TensorDesc desc;
  std::int64_t first_element = 0;  ///< Stored elements from the tensor's start to the slice's.
  /// Stored elements between the slice's batch items. A vectorised format has no strides, so for
  /// one of those this may be more than `desc` says, and the items then lie apart.
  std::int64_t item_stride = 0;
};

SliceGeometry sliced(const TensorDesc& desc, const AxisRange& range);

/// One size may be -1, and is inferred.
TensorDesc reshaped(const TensorDesc& desc, std::vector<std::int64_t> shape);

/// Axis `i` of the result is axis `axes[i]`. An empty list reverses them.
TensorDesc transposed(const TensorDesc& desc, std::vector<int> axes);

/// Throws "cannot ACTION TENSOR without a copy: REASON".
[[noreturn]] void refuse_view(std::string_view action, const TensorDesc& desc,
                              std::string_view reason);

}  // namespace tbuf::detail
