#pragma once

#include <deque>

#include "core/op/graph.h"
#include "core/op/step_executor.h"

namespace tbuf::detail {

/// A graph's stages on one device, and the tensors between them. It runs one job at a time.
class Executor {
 public:
  /// Borrows the graph.
  Executor(const Graph& graph, const DeviceRef& device);

  /// Takes the inputs, then the outputs. The job is only queued if `context` is a stream of this
  /// device, and is otherwise complete when this returns or throws.
  void run(std::span<const BoundBuffer> bindings, const ExecutionContext& context);

  /// The device for the runner's own buffer of this tensor.
  DeviceRef device_of(std::size_t tensor) const { return slots_[tensor].home().device; }

  /// From any thread.
  RunnerStatistics statistics() const;

 private:
  void run_stages(const ExecutionContext& context);

  const Graph& graph_;
  const DeviceRef device_;
  const ExecutionContext own_context_;  // Outlives the clones, which may keep its stream.
  std::deque<Slot> slots_;
  std::vector<std::unique_ptr<StepExecutor>> stages_;
  Counter jobs_;
};

}  // namespace tbuf::detail
