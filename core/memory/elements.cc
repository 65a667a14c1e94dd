#include "core/memory/elements.h"

#include <algorithm>

namespace tbuf::detail {
namespace {

/// A read takes short runs with their gaps only if they begin this close together. A write always
/// does, since a backend may have no other way to write them.
constexpr std::uint64_t near_stride = 256;

/// Makes a span of runs at `outer`, whose strides count bytes and which has the slowest first.
Span span_of_runs(Span start, std::uint64_t run_size, const Elements::Axes& outer) {
  start.size = run_size;
  if (outer.empty()) return start;
  tbuf_region region{sizeof region, run_size};
  for (const auto [count, stride] : outer) {
    region.counts[region.rank] = count;
    region.strides[region.rank++] = stride;
  }
  start.size = enclosing_size(region);
  start.region = std::make_shared<const tbuf_region>(region);
  return start;
}

/// Returns the axes that matter, from the shortest stride to the longest, with strides in bits. An
/// axis that continues the one before is merged into it.
Elements::Axes sorted_axes(const Elements& elements) {
  Elements::Axes sorted = elements.axes;
  std::ranges::sort(sorted, {}, &Elements::Axis::stride);
  Elements::Axes axes;
  for (const auto [count, stride] : sorted) {
    if (count == 1 || stride == 0) continue;
    if (!axes.empty() && stride * elements.bits == axes.back().count * axes.back().stride) {
      axes.back().count *= count;
    } else {
      axes.push_back({count, stride * elements.bits});
    }
  }
  return axes;
}

/// Returns the runs that hold the elements. It works in bits, from the shortest stride outwards,
/// and a run swallows an axis if it has to, or if `widens(run, stride)` asks for that.
template <class Widens>
Span enclose(const Elements& elements, Widens widens) {
  const Elements::Axes axes = sorted_axes(elements);

  // A region's strides are whole bytes, and each steps over all that lies inside it.
  const std::uint64_t lead = elements.starts_in_upper_half ? 4 : 0;
  std::size_t must_swallow = 0;
  std::uint64_t extent = lead + elements.bits;
  for (std::size_t axis = 0; axis < axes.size(); ++axis) {
    if (axes[axis].stride < extent || axes[axis].stride % 8 != 0) must_swallow = axis + 1;
    extent += (axes[axis].count - 1) * axes[axis].stride;
  }

  std::uint64_t run = elements.bits;
  bool has_gaps = false;
  Elements::Axes outer;
  for (std::size_t axis = 0; axis < axes.size(); ++axis) {
    const auto [count, stride] = axes[axis];
    if (outer.empty() && (axis < must_swallow || stride == run || widens(run / 8, stride / 8))) {
      has_gaps = has_gaps || stride > run;
      run += (count - 1) * stride;
    } else {
      outer.insert(outer.begin(), {count, stride / 8});
    }
  }
  const bool is_sparse = has_gaps || lead != 0 || run % 8 != 0;
  return span_of_runs(elements.start.with(is_sparse ? TBUF_SPAN_SPARSE : 0), (lead + run + 7) / 8,
                      outer);
}

}  // namespace

Span Elements::cover(std::uint32_t intent) const {
  return enclose(*this,
                 [intent](std::uint64_t run, std::uint64_t stride) {
                   return run < long_run &&
                          ((intent & TBUF_SPAN_WRITE) != 0 || stride < near_stride);
                 })
      .with(intent);
}

void Elements::for_each_exact_span(const std::function<void(const Span&)>& visit) const {
  const auto is_odd = [](const Axis& axis) {
    return axis.count > 1 && axis.stride > 1 && axis.stride % 2 != 0;
  };
  const auto odd = std::ranges::find_if(axes, is_odd);
  if (bits >= 8 || odd == axes.end()) {
    return visit(enclose(*this, [](std::uint64_t, std::uint64_t) { return false; }));
  }
  // Every other index of that axis lies a whole number of bytes on.
  for (const std::uint64_t first : {0, 1}) {
    Elements half = *this;
    const std::uint64_t skipped = first * odd->stride + (starts_in_upper_half ? 1 : 0);
    half.start = start.part(skipped / 2, 0);
    half.starts_in_upper_half = skipped % 2 != 0;
    half.axes[odd - axes.begin()] = {(odd->count + 1 - first) / 2, 2 * odd->stride};
    half.for_each_exact_span(visit);
  }
}

std::optional<Span> Elements::as_rows() const {
  if (axes.empty() || axes.size() > TBUF_MAX_RANK + 1 || starts_in_upper_half) return std::nullopt;
  const std::uint64_t run = axes.back().count * bits;
  if ((axes.back().stride != 1 && axes.back().count > 1) || run % 8 != 0) return std::nullopt;
  Axes outer;
  std::uint64_t extent = run;
  for (auto axis = axes.rbegin() + 1; axis != axes.rend(); ++axis) {
    if (axis->count == 1) continue;
    const std::uint64_t stride = axis->stride * bits;
    if (stride < extent || stride % 8 != 0 || run < long_run * 8) return std::nullopt;
    extent += (axis->count - 1) * stride;
    outer.insert(outer.begin(), {axis->count, stride / 8});
  }
  return span_of_runs(start, run / 8, outer);
}

std::uint64_t Elements::count() const {
  std::uint64_t all = 1;
  for (const Axis& axis : axes) all *= axis.count;
  return all;
}

}  // namespace tbuf::detail
