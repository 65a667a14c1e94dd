#include "core/types/view_geometry.h"

#include <algorithm>
#include <numeric>
#include <optional>

#include "core/base/text.h"
#include "core/types/geometry.h"

namespace tbuf::detail {
namespace {

using Extents = std::vector<std::int64_t>;

/// A tensor like `model` with other axes. With no strides it is dense, and keeps its format.
TensorDesc with_axes(const TensorDesc& model, Extents shape, Extents strides,
                     std::string_view layout, Quantization quantization) {
  TensorDesc desc = model;
  if (desc.get_quantization().axis()) desc = desc.with_quantization({});
  if (desc.get_layout() != layout) desc = desc.with_layout("");
  if (!strides.empty()) desc = desc.with_format(Format::linear);
  return desc.with_shape(std::move(shape))
      .with_strides(std::move(strides))
      .with_layout(layout)
      .with_quantization(std::move(quantization));
}

/// Gives each of `count` indices of `axis` the scale that `old_index_of` picks from `old`.
template <class IndexOf>
Quantization scales_along(const Quantization& old, int axis, std::int64_t count,
                          IndexOf old_index_of) {
  std::vector<float> scales(count);
  std::vector<std::int32_t> zero_points(count);
  for (std::int64_t i = 0; i < count; ++i) {
    scales[i] = old.scales()[old_index_of(i)];
    zero_points[i] = old.zero_points()[old_index_of(i)];
  }
  return Quantization::affine(std::move(scales), std::move(zero_points), axis);
}

int checked_axis(const TensorDesc& desc, int axis) {
  const int rank = static_cast<int>(desc.get_shape().size());
  if (axis < -rank || axis >= rank) {
    fail(ErrorCode::out_of_range, "axis ", axis, " is outside tensor ", desc.to_string());
  }
  return axis < 0 ? axis + rank : axis;
}

/// The plain strides that reach the same elements. A vectorised format has them only where the
/// channels in use follow each other, as they do in hwc formats and within one vector.
Extents plain_strides(std::string_view action, const TensorDesc& desc, std::int64_t first_channel,
                      std::int64_t last_channel) {
  const Geometry& layout = Geometry::of(desc);
  Extents strides = layout.strides;
  if (layout.vector_axis < 0) return strides;
  const std::int64_t width = layout.vector_width;
  if (strides[layout.vector_axis] != width && first_channel / width != last_channel / width) {
    refuse_view(action, desc,
                "strides cannot reach channels that lie in several vectors; copy it to a linear "
                "tensor first");
  }
  strides[layout.vector_axis] = 1;
  return strides;
}

Extents plain_strides(std::string_view action, const TensorDesc& desc) {
  const Geometry& layout = Geometry::of(desc);
  return plain_strides(action, desc, 0,
                       layout.vector_axis < 0 ? 0 : layout.shape[layout.vector_axis] - 1);
}

/// Whether a slice of a vectorised tensor has that format too, with no padding but the tensor's.
bool keeps_format(const Geometry& layout, const AxisRange& range) {
  if (layout.vector_axis < 0 || range.axis == 0) return layout.vector_axis >= 0;
  const std::int64_t width = layout.vector_width;
  const std::int64_t end = range.first + range.count;
  const bool takes_whole_vectors =
      range.axis != layout.vector_axis ||
      (range.first % width == 0 && (end % width == 0 || end == layout.shape[range.axis]));
  // Each batch item must stay one block, so no axis that is stored further out may repeat.
  for (int axis = 1; axis < std::ssize(layout.strides); ++axis) {
    const bool repeats = layout.shape[axis] > (axis == layout.vector_axis ? width : 1);
    if (axis != range.axis && repeats && layout.strides[axis] >= layout.strides[range.axis])
      return false;
  }
  return range.step == 1 && takes_whole_vectors;
}

/// Fills in a -1, and checks that the shape has the tensor's number of elements.
Extents completed_shape(const TensorDesc& desc, Extents shape) {
  const auto refuse = [&](const auto&... reason) {
    fail(ErrorCode::invalid_argument, "cannot reshape ", desc.to_string(), " to ", bracketed(shape),
         ": ", reason...);
  };
  if (std::ranges::count(shape, -1) > 1) refuse("only one size may be -1");
  Extents known = shape;
  std::ranges::replace(known, -1, 1);
  // The description refuses other negative sizes, too many axes, and a product that overflows.
  const std::size_t product = TensorDesc(desc.get_name(), known, DType::uint8).get_element_num();
  const std::size_t total = desc.get_element_num();
  const auto unknown = std::ranges::find(shape, -1);
  if (unknown == shape.end()) {
    if (product != total) refuse("it has ", total, " elements, not ", product);
  } else {
    if (product == 0) refuse("a size of 0 leaves the -1 undecided");
    if (total % product != 0) refuse("its ", total, " elements are no multiple of ", product);
    *unknown = static_cast<std::int64_t>(total / product);
  }
  return shape;
}

/// Walks both shapes from their fastest axes. Old axes that continue each other form one run of
/// evenly spaced elements, and each new axis must lie within a run.
std::optional<Extents> strides_for(const Extents& shape, const Extents& old_shape,
                                   const Extents& old_strides) {
  Extents strides(shape.size());
  std::size_t old_axis = old_shape.size();
  std::int64_t stride = 1;
  std::int64_t left = 1;  // The run has this many elements at that stride.
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    while (left % shape[axis] != 0) {
      if (old_shape[--old_axis] == 1) continue;
      if (left == 1) stride = old_strides[old_axis];
      if (old_strides[old_axis] != stride * left) return std::nullopt;
      left *= old_shape[old_axis];
    }
    strides[axis] = stride;
    stride *= shape[axis];
    left /= shape[axis];
  }
  return strides;
}

/// The scales go to the new axis that holds all of the old one, and repeat if it holds more.
Quantization reshaped_quantization(const TensorDesc& desc, const Extents& shape) {
  const Quantization& old = desc.get_quantization();
  if (!old.axis()) return old;
  const std::int64_t channels = std::ssize(old.scales());
  const auto elements_after = [](const Extents& sizes, int axis) {
    return std::accumulate(sizes.begin() + axis + 1, sizes.end(), std::int64_t{1},
                           std::multiplies());
  };
  const bool is_empty = desc.get_element_num() == 0;
  const std::int64_t old_step = elements_after(desc.get_shape(), *old.axis());
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    const std::int64_t step = elements_after(shape, axis);
    if (shape[axis] == channels && (step == old_step || is_empty)) {
      return Quantization::affine(old.scales(), old.zero_points(), axis);
    }
    if (channels > 1 && !is_empty && old_step % step == 0 &&
        step * shape[axis] % (old_step * channels) == 0) {
      return scales_along(old, axis, shape[axis],
                          [&](std::int64_t i) { return i * step / old_step % channels; });
    }
  }
  if (channels == 1) return Quantization::affine(old.scales()[0], old.zero_points()[0]);
  refuse_view(
      "reshape", desc,
      concat("the shape ", bracketed(shape),
             " splits the axis that has the scales; keep that axis whole, or dequantise first"));
}

}  // namespace

void refuse_view(std::string_view action, const TensorDesc& desc, std::string_view reason) {
  fail(ErrorCode::invalid_argument, "cannot ", action, " ", desc.to_string(),
       " without a copy: ", reason);
}

AxisRange::AxisRange(const TensorDesc& desc, int given_axis, std::int64_t begin, std::int64_t end,
                     std::int64_t given_step)
    : axis(checked_axis(desc, given_axis)) {
  if (given_step < 1) {
    fail(ErrorCode::invalid_argument, "cannot slice ", desc.to_string(), " with step ", given_step,
         ": a view only steps forward; to reverse channels, copy with reverse_channels");
  }
  const std::int64_t size = desc.get_shape()[axis];
  const auto within = [size](std::int64_t index) {
    return std::clamp<std::int64_t>(index < 0 ? index + size : index, 0, size);
  };
  first = within(begin);
  count = within(end) > first ? (within(end) - first - 1) / given_step + 1 : 0;
  step = count > 1 ? given_step : 1;
}

SliceGeometry sliced(const TensorDesc& desc, const AxisRange& range) {
  const Geometry& layout = Geometry::of(desc);
  const auto [axis, first, count, step] = range;
  const std::int64_t item_stride = layout.strides[0] * (axis == 0 ? step : 1);
  if (count == layout.shape[axis]) return {desc, 0, item_stride};

  Extents shape = desc.get_shape();
  shape[axis] = count;
  Quantization quantization = desc.get_quantization();
  if (quantization.axis() == axis) {
    quantization = scales_along(quantization, axis, count,
                                [&](std::int64_t i) { return range.first + i * range.step; });
  }
  const bool is_channels = axis == layout.vector_axis;
  Extents strides;
  if (count > 0 && layout.element_num > 0 && !keeps_format(layout, range)) {
    strides = is_channels ? plain_strides("slice", desc, first, first + (count - 1) * step)
                          : plain_strides("slice", desc);
    strides[axis] *= step;
  }
  const std::int64_t width = is_channels ? layout.vector_width : 1;
  return {with_axes(desc, std::move(shape), std::move(strides), desc.get_layout(),
                    std::move(quantization)),
          first / width * layout.strides[axis] + first % width, item_stride};
}

TensorDesc reshaped(const TensorDesc& desc, Extents shape) {
  shape = completed_shape(desc, std::move(shape));
  if (shape == desc.get_shape()) return desc;
  Quantization quantization = reshaped_quantization(desc, shape);
  if (desc.get_element_num() == 0) {
    return with_axes(desc.with_format(Format::linear), std::move(shape), {}, "",
                     std::move(quantization));
  }
  std::optional<Extents> strides =
      strides_for(shape, desc.get_shape(), plain_strides("reshape", desc));
  if (!strides) {
    refuse_view("reshape", desc,
                concat("the shape ", bracketed(shape),
                       " joins axes that do not follow each other in memory; copy it to a dense "
                       "linear tensor first"));
  }
  // A result of rank 0 has no strides to say that it is linear.
  const TensorDesc& model = shape.empty() ? desc.with_format(Format::linear) : desc;
  return with_axes(model, std::move(shape), std::move(*strides), "", std::move(quantization));
}

TensorDesc transposed(const TensorDesc& desc, std::vector<int> axes) {
  std::vector<int> in_order(desc.get_shape().size());
  std::iota(in_order.begin(), in_order.end(), 0);
  if (axes.empty()) axes.assign(in_order.rbegin(), in_order.rend());
  for (int& axis : axes) axis = checked_axis(desc, axis);
  if (!std::ranges::is_permutation(axes, in_order)) {
    fail(ErrorCode::invalid_argument, "cannot transpose ", desc.to_string(), " by [", join(axes),
         "]: name each of its ", in_order.size(), " axes once");
  }
  if (axes == in_order) return desc;

  const Extents old_strides =
      desc.get_element_num() == 0 ? desc.get_strides() : plain_strides("transpose", desc);
  const Quantization& old = desc.get_quantization();
  Extents shape;
  Extents strides;
  std::string layout;
  Quantization quantization = old;
  for (const int axis : axes) {
    if (old.axis() == axis) {
      quantization =
          Quantization::affine(old.scales(), old.zero_points(), static_cast<int>(shape.size()));
    }
    shape.push_back(desc.get_shape()[axis]);
    strides.push_back(old_strides[axis]);
    if (!desc.get_layout().empty()) layout += desc.get_layout()[axis];
  }
  return with_axes(desc, std::move(shape), std::move(strides), layout, std::move(quantization));
}

}  // namespace tbuf::detail
