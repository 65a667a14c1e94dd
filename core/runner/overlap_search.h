#pragma once

#include <optional>
#include <vector>

#include "core/runner/job_buffers.h"

namespace tbuf::detail {

/// Finds an output of a job that shares an element with another of the job's buffers. It sorts the
/// buffers by address rather than try every pair, and keeps its lists so that a later search of the
/// same size allocates nothing.
class OverlapSearch {
 public:
  /// Two indices into the buffers. The first is an output's, and is the greater.
  using Pair = std::pair<std::size_t, std::size_t>;

  /// Inputs may overlap each other. So may an output and the input that it is in place on.
  std::optional<Pair> find(const JobBuffers& job);

 private:
  /// The bytes of one piece of a buffer, under one of the names by which they can be reached.
  struct Extent {
    AddressSpaceId space;
    std::uint64_t begin;
    std::uint64_t end;
    std::size_t buffer;

    auto operator<=>(const Extent&) const = default;
  };

  void add_extents(const Placement& placement, std::size_t buffer);

  std::vector<Extent> extents_;
  // These are the extents that began before the one in hand, and may reach it.
  std::vector<Extent> open_inputs_;
  std::vector<Extent> open_outputs_;
};

}  // namespace tbuf::detail
