#pragma once

#include <optional>
#include <vector>

#include "core/memory/placement.h"

namespace tbuf::detail {

/// How one job finds room for one of the runner's outputs.
struct OutputPlan {
  enum class Room {
    checked,    ///< The job's buffer has the shape that the output is known to have.
    unchecked,  ///< The job's buffer is the caller's, and only the job can tell whether it fits.
    own,        ///< The job gives the runner's own buffer new memory, unless what it has is right.
    fresh,      ///< The job allocates.
  };

  /// Whether a result of so many batch items may fill just the start of an unchecked buffer.
  bool may_fill(std::int64_t count) const { return items.value_or(count) == count; }

  Room room = Room::checked;
  /// The batch items that the caller expects. It is empty if the caller is told how many there are.
  std::optional<std::int64_t> items;
  std::optional<std::size_t> partner;  ///< The input that it is allowed to lie on.
  bool is_in_place = false;            ///< It does lie there.
  bool may_be_retried = false;  ///< Though checked, it is an own buffer that a later job may size.
  std::optional<Placement> result;  ///< Where the job put it, if not in all of its buffer.
};

/// Where the tensors of one job lie.
struct JobBuffers {
  std::size_t input_count() const { return placements.size() - plans.size(); }
  Placement& output(std::size_t index) { return placements[input_count() + index]; }

  /// The inputs, the optional inputs and the outputs. One with no memory has no pieces.
  std::vector<Placement> placements;
  std::vector<OutputPlan> plans;  ///< One for each output.
};

}  // namespace tbuf::detail
