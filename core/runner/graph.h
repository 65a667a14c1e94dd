#pragma once

#include "tbuf/run/pipeline.h"

namespace tbuf::detail {

/// A pipeline that has been checked, with its tensors numbered. Immutable.
struct Graph {
  explicit Graph(const Pipeline& pipeline);

  /// `given` holds a dense description for each input.
  std::vector<TensorDesc> describe_outputs(const std::vector<TensorDesc>& given) const;

  struct Step {
    Op op;
    std::int32_t tactic;
    std::vector<std::size_t> inputs{};
    std::vector<std::size_t> outputs{};
  };

  std::vector<TensorDesc> tensors;  ///< As declared. The other lists hold indices into this one.
  std::vector<std::size_t> inputs;
  std::vector<Step> steps;
  std::vector<std::size_t> outputs;
};

}  // namespace tbuf::detail
