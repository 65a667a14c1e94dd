#include "core/runner/executor.h"

#include <algorithm>
#include <map>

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
  for (std::size_t i = 0; i < graph.tensors.size(); ++i) {
    tensors_.emplace_back(graph.tensors[i].get_name(), device, graph.traits[i].is_unread());
  }
  for (const Graph::Step& step : graph.steps) {
    steps_.push_back(with_context([&] { return make_step(step); },
                                  [&] { return concat("step ", steps_.size() + 1); }));
    for (std::string& provider : steps_.back()->providers()) {
      if (std::ranges::count(providers_, provider) == 0) providers_.push_back(std::move(provider));
    }
  }
  share_scratch();
}

/// Gives each tensor between steps the memory of one whose last reader has run, if there is any at
/// its home: the least that holds it, or else the most. Steps run in order, on a stream too.
void Executor::share_scratch() {
  // Sizes count dynamic dimensions as 1, which ranks tensors that differ only in the others.
  using BySize = std::multimap<double, Scratch*>;
  std::map<Home, BySize> idle;
  std::vector<std::vector<std::pair<Home, BySize::value_type>>> idle_after(steps_.size());
  for (std::size_t step = 0; step < steps_.size(); ++step) {
    for (const std::size_t index : graph_.steps[step].outputs) {
      StepTensor& tensor = tensors_[index];
      if (graph_.traits[index].is_output || tensor.slot()) continue;
      double size = bit_width(graph_.tensors[index].get_dtype());
      for (const std::int64_t count : graph_.tensors[index].get_shape()) {
        size *= static_cast<double>(std::abs(count));
      }
      BySize& candidates = idle[tensor.home()];
      if (candidates.empty()) candidates.emplace(0, &between_steps_.emplace_back());
      auto chosen = candidates.lower_bound(size);
      if (chosen == candidates.end()) --chosen;
      tensor.keep_in(*chosen->second);
      idle_after[graph_.traits[index].last_reader.value_or(step)].emplace_back(
          tensor.home(), BySize::value_type(std::max(size, chosen->first), chosen->second));
      candidates.erase(chosen);
    }
    for (const auto& [home, scratch] : idle_after[step]) idle[home].insert(scratch);
  }
}

std::unique_ptr<StepExecutor> Executor::make_step(const Graph::Step& step) {
  StepExecutor::Tensors tensors;
  for (const std::size_t index : step.inputs) tensors.inputs.push_back(&tensors_[index]);
  for (const std::size_t index : step.optional_inputs) {
    tensors.optional_inputs.push_back(&tensors_[index]);
  }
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

void Executor::run(JobBuffers& buffers, const ExecutionContext& context) {
  auto buffer = buffers.placements.begin();
  auto plan = buffers.plans.begin();
  for (const std::size_t index : graph_.inputs) tensors_[index].bind_input(*buffer++);
  for (const std::size_t index : graph_.optional_inputs) tensors_[index].bind_input(*buffer++);
  for (const std::size_t index : graph_.outputs) tensors_[index].bind_output(*buffer++, *plan++);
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
  for (std::size_t i = 0; i < tensors_.size(); ++i) {
    RunnerStatistics::Tensor counted = tensors_[i].statistics();
    // A model may have hundreds of optional inputs.
    if (graph_.traits[i].is_optional && counted.remedy.empty()) continue;
    all.bytes_staged += all.tensors.emplace_back(std::move(counted)).bytes_staged;
  }
  return all;
}

}  // namespace tbuf::detail
