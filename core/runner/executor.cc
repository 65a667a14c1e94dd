#include "core/runner/executor.h"

#include "core/base/failure_context.h"
#include "core/diagnostics/trace.h"
#include "core/runner/convert_step.h"
#include "core/runner/plugin_step.h"
#include "core/runner/preprocess_step.h"

namespace tbuf::detail {
namespace {

ExecutionContext context_on(const DeviceRef& device) {
  return {true, device->has_streams() ? std::make_shared<NativeStream>(device, nullptr) : nullptr};
}

}  // namespace

Executor::Executor(const Graph& graph, const DeviceRef& device)
    : graph_(graph), device_(device), own_context_(context_on(device)) {
  for (const TensorDesc& desc : graph.tensors) tensors_.emplace_back(desc.get_name(), device);
  for (const Graph::Step& step : graph.steps) {
    steps_.push_back(with_context([&] { return make_step(step); },
                                  [&] { return concat("step ", steps_.size() + 1); }));
  }
}

std::unique_ptr<StepExecutor> Executor::make_step(const Graph::Step& step) {
  StepExecutor::Tensors tensors;
  for (const std::size_t index : step.inputs) tensors.inputs.push_back(&tensors_[index]);
  for (const std::size_t index : step.outputs) tensors.outputs.push_back(&tensors_[index]);
  const OpState& op = OpState::of(step.op);
  if (const auto* convert = dynamic_cast<const ConvertOp*>(&op)) {
    return std::make_unique<ConvertStep>(*convert, step.tactic, tensors);
  }
  if (const auto* preprocess = dynamic_cast<const PreprocessOp*>(&op)) {
    return std::make_unique<PreprocessStep>(*preprocess, step.tactic, tensors);
  }
  return std::make_unique<PluginStep>(dynamic_cast<const PluginOp&>(op), step.tactic, tensors,
                                      device_);
}

void Executor::run(std::span<const Placement> buffers, const ExecutionContext& context) {
  auto buffer = buffers.begin();
  for (const std::size_t index : graph_.inputs) tensors_[index].bind(*buffer++);
  for (const std::size_t index : graph_.outputs) tensors_[index].bind(*buffer++);
  jobs_.add(1);
  const trace::Slice slice("job", "job", "", *device_, 0);
  if (context.queues_on(*device_)) return run_steps(context);

  context.drain();
  try {
    run_steps(own_context_);
  } catch (...) {
    if (own_context_.stream) own_context_.stream->synchronize_after_error();
    throw;
  }
  own_context_.drain();
}

void Executor::run_steps(const ExecutionContext& context) {
  for (std::size_t i = 0; i < steps_.size(); ++i) {
    const Graph::Step& step = graph_.steps[i];
    const std::string_view output =
        step.outputs.empty() ? std::string_view() : tensors_[step.outputs[0]].name();
    const trace::Slice slice("op", step.op.name(), output, *device_, 0);
    steps_[i]->run(context);
  }
}

RunnerStatistics Executor::statistics() const {
  RunnerStatistics all{.jobs = jobs_.get()};
  for (const StepTensor& tensor : tensors_) {
    all.bytes_staged += all.tensors.emplace_back(tensor.statistics()).bytes_staged;
  }
  return all;
}

}  // namespace tbuf::detail
