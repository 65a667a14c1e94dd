#pragma once

#include <vector>

#include "core/runner/step_tensor.h"

namespace tbuf::detail {

/// One step of a pipeline, on one runner. Only one job at a time runs it.
class StepExecutor {
 public:
  /// The Executor owns these, and they outlive the step.
  struct Tensors {
    std::vector<StepTensor*> inputs;
    std::vector<StepTensor*> optional_inputs;
    std::vector<StepTensor*> outputs;
  };

  StepExecutor() = default;
  StepExecutor(const StepExecutor&) = delete;
  StepExecutor& operator=(const StepExecutor&) = delete;
  virtual ~StepExecutor() = default;

  virtual void run(const ExecutionContext& context) = 0;
  /// The parts of an engine that run it.
  virtual std::vector<std::string> providers() const { return {}; }
};

}  // namespace tbuf::detail
