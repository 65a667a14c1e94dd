#include "backends/cuda/slot_loads.h"

#include <algorithm>
#include <cstring>

#include "backends/cuda/kernels/kernel.h"
#include "tbuf/abi/region.h"

namespace tbuf::cuda {

std::uint64_t HostTransfer::size() const {
  std::uint64_t bytes = region.run_size;
  for (std::uint32_t axis = 0; axis < region.rank; ++axis) bytes *= region.counts[axis];
  return bytes;
}

std::uint64_t HostTransfer::host_extent() const {
  std::uint64_t bytes = region.run_size;
  for (std::uint32_t axis = 0; axis < region.rank; ++axis) {
    bytes += (region.counts[axis] - 1) * host_strides[axis];
  }
  return bytes;
}

tbuf_region HostTransfer::packed() const {
  tbuf_region dense = region;
  std::uint64_t stride = region.run_size;
  for (std::uint32_t axis = region.rank; axis-- > 0; stride *= region.counts[axis]) {
    dense.strides[axis] = stride;
  }
  return dense;
}

void HostTransfer::pack(std::byte* slot) const {
  plugin::for_each_index(packed(), region.rank, host_strides, [&](auto in_slot, auto on_host) {
    std::memcpy(slot + in_slot, host + on_host, region.run_size);
  });
}

void HostTransfer::unpack(const std::byte* slot) const {
  plugin::for_each_index(packed(), region.rank, host_strides, [&](auto in_slot, auto on_host) {
    std::memcpy(host + on_host, slot + in_slot, region.run_size);
  });
}

SlotLoads::SlotLoads(const HostTransfer& whole, std::uint64_t slot_size)
    : whole_(whole), cut_axis_(whole.region.rank) {
  const tbuf_region& region = whole.region;
  std::uint64_t length = region.run_size;  // This is the cut axis's, in units of `unit` bytes.
  std::uint64_t unit = 1;
  while (cut_axis_ > 0 && unit * length <= slot_size) {
    unit *= length;
    length = region.counts[--cut_axis_];
  }
  step_ = slot_size / unit;
  count_ = loads_per_axis_ = divide_up(length, step_);
  for (std::uint32_t axis = 0; axis < cut_axis_; ++axis) count_ *= region.counts[axis];
}

HostTransfer SlotLoads::operator[](std::uint64_t index) const {
  HostTransfer load = whole_;
  tbuf_region& region = load.region;
  const auto narrow = [&](std::uint32_t axis, std::uint64_t first, std::uint64_t most) {
    const bool is_run = axis == region.rank;
    std::uint64_t& length = is_run ? region.run_size : region.counts[axis];
    length = std::min(most, length - first);
    load.device += first * (is_run ? 1 : region.strides[axis]);
    load.host += first * (is_run ? 1 : load.host_strides[axis]);
  };
  narrow(cut_axis_, index % loads_per_axis_ * step_, step_);
  index /= loads_per_axis_;
  for (std::uint32_t axis = cut_axis_; axis-- > 0; index /= whole_.region.counts[axis]) {
    narrow(axis, index % whole_.region.counts[axis], 1);
  }
  return load;
}

}  // namespace tbuf::cuda
