#include "core/convert/plan/pairing.h"

#include <cmath>

#include "core/base/text.h"
#include "core/types/geometry.h"

namespace tbuf::convert {
namespace {

struct Copy {
  template <class... Parts>
  [[noreturn]] void refuse(const Parts&... parts) const {
    fail(ErrorCode::invalid_argument, "cannot copy ", from.to_string(), " to ", to.to_string(),
         ": ", parts...);
  }

  const TensorDesc& from;
  const TensorDesc& to;
  const CopyOptions& options;
};

void pair_axes(const Copy& copy, Pairing& pairing) {
  const auto& from_shape = copy.from.get_shape();
  const auto& to_shape = copy.to.get_shape();
  if (from_shape.size() != to_shape.size()) {
    copy.refuse("the ranks are ", from_shape.size(), " and ", to_shape.size(),
                "; reshape one to the other's shape");
  }
  const std::string& from_layout = copy.from.get_layout();
  const std::string& to_layout = copy.to.get_layout();
  const bool labelled = !from_layout.empty() && !to_layout.empty();
  for (int axis = 0; axis < pairing.rank; ++axis) {
    const std::size_t source = labelled ? from_layout.find(to_layout[axis]) : axis;
    if (source == std::string::npos) {
      copy.refuse("layout ", from_layout, " has no ", to_layout.substr(axis, 1),
                  "; the layouts must have the same letters");
    }
    pairing.source_axis[axis] = static_cast<int>(source);
    const std::int64_t given = from_shape[source];
    const std::int64_t room = to_shape[axis];
    if (axis == 0 && source == 0) {
      if (given > room)
        copy.refuse("the source has ", given, " batch items, and only ", room, " fit");
    } else if (given != room) {
      copy.refuse("dimension ", labelled ? to_layout.substr(axis, 1) : concat(axis), " is ", given,
                  " in the source and ", room, " in the destination",
                  labelled ? "" : "; to permute, give both a layout");
    }
  }
}

int find_channel_axis(const Copy& copy, int rank) {
  const std::string& layout =
      copy.to.get_layout().empty() ? copy.from.get_layout() : copy.to.get_layout();
  if (!layout.empty()) {
    const std::size_t axis = layout.find('C');
    if (axis == std::string::npos) {
      copy.refuse("the options are for channels, and layout ", layout, " has no C");
    }
    return static_cast<int>(axis);
  }
  const int vector_axis = std::max(detail::Geometry::of(copy.from).vector_axis,
                                   detail::Geometry::of(copy.to).vector_axis);
  if (vector_axis >= 0) return vector_axis;
  // A list's length confirms the last axis. Nothing would notice an image mirrored by mistake.
  if (copy.options.reverse_channels || rank == 0) {
    copy.refuse("the options are for channels; give a layout with a C, such as NHWC");
  }
  return rank - 1;
}

void check_normalization(const Copy& copy, int channel_axis) {
  const auto check_count = [&](const char* name, const std::vector<float>& values) {
    if (values.size() <= 1) return;
    const std::int64_t channels = copy.to.get_shape()[channel_axis];
    if (std::cmp_equal(values.size(), channels)) return;
    const bool labelled = !copy.from.get_layout().empty() || !copy.to.get_layout().empty();
    copy.refuse(name, " has ", values.size(), " values, but there are ", channels,
                " channels on axis ", channel_axis,
                labelled ? "" : "; a layout with a C names another axis");
  };
  check_count("mean", copy.options.mean);
  check_count("stddev", copy.options.stddev);
  for (const float mean : copy.options.mean) {
    if (!std::isfinite(mean)) copy.refuse("mean ", mean, " is not a finite number");
  }
  for (const float stddev : copy.options.stddev) {
    if (!std::isfinite(stddev) || stddev == 0 || !std::isfinite(1 / stddev)) {
      copy.refuse("stddev ", stddev, " and its inverse must both be finite numbers");
    }
  }
}

}  // namespace

Pairing::Pairing(const TensorDesc& from, const TensorDesc& to, const CopyOptions& options)
    : rank(static_cast<int>(to.get_shape().size())) {
  require_static(from);
  require_static(to);
  const Copy copy{from, to, options};
  pair_axes(copy, *this);
  if (detail::Geometry::of(to).self_overlapping) {
    copy.refuse("the destination's strides overlap; each must step over all the smaller ones");
  }
  if (options.reverse_channels || options.mean.size() > 1 || options.stddev.size() > 1) {
    channel_axis = find_channel_axis(copy, rank);
  }
  check_normalization(copy, channel_axis);
}

}  // namespace tbuf::convert
