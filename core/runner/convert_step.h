#pragma once

#include "core/op/convert_op.h"
#include "core/runner/step_executor.h"

namespace tbuf::detail {

/// Runs the built-in op `convert`, which takes its tensors wherever they lie.
class ConvertStep final : public StepExecutor {
 public:
  /// The op must outlive the step.
  ConvertStep(const ConvertOp& op, std::int32_t tactic, const Tensors& tensors);

  void run(const ExecutionContext& context) override;

 private:
  const ConvertOp& op_;
  StepTensor& from_;
  StepTensor& to_;
  std::vector<std::int64_t> input_shape_;
  std::optional<TensorDesc> output_;  // What an input of that shape gives.
};

}  // namespace tbuf::detail
