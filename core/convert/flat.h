// Hops that take a box as runs of neighbouring elements.
#pragma once

#include "core/convert/plan/box.h"
#include "core/convert/plan/chain.h"
#include "core/convert/workspace.h"

namespace tbuf::convert {

/// The stages' parameters, as the kernels take them.
class ParameterTable {
 public:
  static constexpr std::int64_t capacity = Workspace::parameter_count;

  /// Only parameters that change along a run need the workspace.
  ParameterTable(const tbuf_conversion& step, Workspace* workspace)
      : step_(step), workspace_(workspace) {}

  /// For the run from `place` along `inner` and then `outer`. If a parameter changes along them,
  /// the run must fit the capacity. It is spelt out once for all runs that are alike.
  const Chain::StageOperands& operands(const Place& place, const Axis& inner, const Axis& outer);

 private:
  struct Row {
    std::array<std::int64_t, 5> key{-1};  // Says which parameters the workspace holds.
    float only_offset;                    // These two serve a run along which nothing changes.
    float only_scale;
  };

  template <class Offset>
  void fill(Chain::Stage stage, const Offset* offsets, const float* scales,
            std::int64_t Place::* index, const Place& place, const Axis& inner, const Axis& outer);

  const tbuf_conversion& step_;
  Workspace* workspace_;
  Chain::StageOperands operands_;
  std::array<Row, Chain::no_stage> rows_;
};

/// Sends a box through a chain. It is quick where both sides are dense along the same axes.
class Conversion {
 public:
  Conversion(const Box& box, const Chain& chain);

  /// `place` holds the box's first indices into the stages' arrays.
  void run(const std::byte* from, std::byte* to, Place place, ParameterTable& table,
           const Traffic& traffic) const;

 private:
  const Chain& chain_;
  Box rest_;
  Axis inner_{1, {}};
  Axis outer_{1, {}};  // Continues `inner_`, where that is too short alone.
};

/// Moves a box between 4-bit elements and bytes.
class Packing {
 public:
  Packing(const Box& box, tbuf_dtype dtype, const Kernels& kernels);

  // `first` is the index of the box's first 4-bit element.
  void unpack(const std::byte* from, std::int64_t first, std::byte* to) const;
  void pack(const std::byte* from, std::byte* to, std::int64_t first) const;

 private:
  const Kernels& kernels_;
  tbuf_dtype dtype_;
  Box rest_;
  Axis inner_;
};

}  // namespace tbuf::convert
