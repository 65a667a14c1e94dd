#pragma once

#include "core/op/slot.h"

namespace tbuf::detail {

/// One step of a pipeline, on one runner. Only one job at a time runs it.
class StepExecutor {
 public:
  struct Slots {
    std::vector<Slot*> inputs;
    std::vector<Slot*> outputs;
  };

  StepExecutor() = default;
  StepExecutor(const StepExecutor&) = delete;
  StepExecutor& operator=(const StepExecutor&) = delete;
  virtual ~StepExecutor() = default;

  virtual void run(const ExecutionContext& context) = 0;
};

}  // namespace tbuf::detail
