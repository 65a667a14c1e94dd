#include "core/memory/region.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <tuple>

namespace tbuf::detail {
namespace {

/// What is left of an extent once its outer axes have been given indices.
struct Runs {
  bool is_one_run() const { return region == nullptr || axis == region->rank; }
  std::uint64_t stride() const { return is_one_run() ? 0 : region->strides[axis]; }

  Runs at(std::uint64_t index) const {
    return {begin + index * stride(), enclosing_size(*region, axis + 1), region, axis + 1};
  }

  std::uint64_t begin;
  std::uint64_t size;
  const tbuf_region* region;
  std::uint32_t axis;
};

bool runs_overlap(const Runs& a, const Runs& b) {
  if (a.begin >= b.begin + b.size || b.begin >= a.begin + a.size) return false;
  if (a.stride() < b.stride()) return runs_overlap(b, a);
  if (a.is_one_run()) return true;

  // Only these indices of a's outer axis reach into b's range.
  const std::uint64_t first_end = a.begin + a.at(0).size;
  const std::uint64_t first = b.begin < first_end ? 0 : (b.begin - first_end) / a.stride() + 1;
  const std::uint64_t last =
      std::min((b.begin + b.size - 1 - a.begin) / a.stride(), a.region->counts[a.axis] - 1);
  // Those between the two ends lie wholly in that range, where b's pattern repeats.
  const std::uint64_t period = b.is_one_run() ? 1 : b.stride() / std::gcd(a.stride(), b.stride());
  for (std::uint64_t index = first; index < last && index <= first + period; ++index) {
    if (runs_overlap(a.at(index), b)) return true;
  }
  return first <= last && runs_overlap(a.at(last), b);
}

}  // namespace

std::strong_ordering operator<=>(const Extent& a, const Extent& b) {
  const auto outline = [](const Extent& extent) {
    const tbuf_region* region = extent.region.get();
    return std::tuple(extent.begin, extent.size, region != nullptr ? region->rank : 0,
                      region != nullptr ? region->run_size : 0);
  };
  if (const auto order = outline(a) <=> outline(b); order != 0 || !a.region) return order;
  for (std::uint32_t axis = 0; axis < a.region->rank; ++axis) {
    const auto order = std::tie(a.region->counts[axis], a.region->strides[axis]) <=>
                       std::tie(b.region->counts[axis], b.region->strides[axis]);
    if (order != 0) return order;
  }
  return std::strong_ordering::equal;
}

bool overlap(const Extent& a, const Extent& b) {
  return a.size > 0 && b.size > 0 &&
         runs_overlap({a.begin, a.size, a.region.get(), 0}, {b.begin, b.size, b.region.get(), 0});
}

bool encloses(const Extent& outer, const Extent& inner) {
  if (outer.region) return outer == inner;
  return outer.begin <= inner.begin && inner.begin + inner.size <= outer.begin + outer.size;
}

std::uint64_t enclosing_size(const tbuf_region& region, std::uint32_t first_axis) {
  std::uint64_t size = region.run_size;
  for (std::uint32_t axis = first_axis; axis < region.rank; ++axis) {
    size += (region.counts[axis] - 1) * region.strides[axis];
  }
  return size;
}

std::uint64_t byte_count(const tbuf_region& region) {
  return std::accumulate(region.counts, region.counts + region.rank, region.run_size,
                         std::multiplies());
}

}  // namespace tbuf::detail
