#include "core/runner/executor.h"

#include "core/base/failure_context.h"
#include "core/diagnostics/trace.h"
#include "core/op/op_state.h"

namespace tbuf::detail {
namespace {

ExecutionContext context_on(const DeviceRef& device) {
  const bool has_streams = device->backend().open_stream != nullptr;
  return {true, has_streams ? std::make_shared<NativeStream>(device, nullptr) : nullptr};
}

}  // namespace

Executor::Executor(const Graph& graph, const DeviceRef& device)
    : graph_(graph), device_(device), own_context_(context_on(device)) {
  for (const TensorDesc& tensor : graph.tensors) slots_.emplace_back(tensor.get_name(), device);
  for (const Graph::Step& step : graph.steps) {
    StepExecutor::Slots slots;
    for (const std::size_t tensor : step.inputs) slots.inputs.push_back(&slots_[tensor]);
    for (const std::size_t tensor : step.outputs) slots.outputs.push_back(&slots_[tensor]);
    stages_.push_back(
        with_context([&] { return OpState::of(step.op).attach(device, step.tactic, slots); },
                     [&] { return concat("step ", stages_.size() + 1); }));
  }
}

void Executor::run(std::span<const BoundBuffer> bindings, const ExecutionContext& context) {
  auto binding = bindings.begin();
  for (const std::size_t tensor : graph_.inputs) slots_[tensor].bind(*binding++);
  for (const std::size_t tensor : graph_.outputs) slots_[tensor].bind(*binding++);
  jobs_.add(1);
  const trace::Slice slice("job", "job", "", *device_, 0);
  if (context.queues_on(*device_)) return run_stages(context);

  context.drain();
  try {
    run_stages(own_context_);
  } catch (...) {
    // Some steps may be queued already, and their memory must outlive them.
    tbuf_error ignored;
    plugin::guard(&ignored, [&] { own_context_.drain(); });
    throw;
  }
  own_context_.drain();
}

void Executor::run_stages(const ExecutionContext& context) {
  for (std::size_t i = 0; i < stages_.size(); ++i) {
    const Graph::Step& step = graph_.steps[i];
    const std::string_view output =
        step.outputs.empty() ? std::string_view() : slots_[step.outputs[0]].name();
    const trace::Slice slice("op", step.op.name(), output, *device_, 0);
    stages_[i]->run(context);
  }
}

RunnerStatistics Executor::statistics() const {
  RunnerStatistics all{.jobs = jobs_.get()};
  for (const Slot& slot : slots_) {
    all.bytes_staged += all.tensors.emplace_back(slot.statistics()).bytes_staged;
  }
  return all;
}

}  // namespace tbuf::detail
