#include "tbuf/run/runner.h"

#include <mutex>

#include "core/base/text.h"
#include "core/runner/io_binding.h"
#include "core/runner/jobs.h"
#include "core/stream/queue.h"

namespace tbuf {

using detail::Internals;
using detail::Placement;

struct Runner::State {
  State(const Pipeline& pipeline, const Device& on)
      : device(on), graph(std::make_shared<detail::Graph>(pipeline)) {}

  const Device device;
  const std::shared_ptr<const detail::Graph> graph;
  detail::Executor executor{*graph, Internals::of(device)};
  detail::Jobs jobs;
  detail::Queue queue{Internals::of(device), nullptr};

  std::mutex mutex;  // Guards the binding, and keeps jobs in one order.
  detail::IoBinding binding{*graph, executor};
};

std::unique_ptr<Runner> Runner::create(const Pipeline& pipeline, const Device& device) {
  return std::unique_ptr<Runner>(new Runner(std::make_unique<State>(pipeline, device)));
}

Runner::Runner(std::unique_ptr<State> state) : state_(std::move(state)) {}
Runner::~Runner() { state_->jobs.finish(); }

std::shared_ptr<const detail::Graph> Runner::graph() const { return state_->graph; }
Device Runner::get_device() const { return state_->device; }

const std::vector<const TensorDesc*>& Runner::get_input_tensors() const {
  return state_->binding.input_descs();
}

const std::vector<const TensorDesc*>& Runner::get_output_tensors() const {
  return state_->binding.output_descs();
}

std::vector<TensorDesc> Runner::describe_outputs(const std::vector<TensorDesc>& inputs) const {
  return state_->binding.describe_outputs(inputs);
}

const std::vector<TensorBuffer*>& Runner::get_inputs() {
  const std::scoped_lock lock(state_->mutex);
  return state_->binding.own_inputs();
}

const std::vector<TensorBuffer*>& Runner::get_outputs() {
  const std::scoped_lock lock(state_->mutex);
  return state_->binding.own_outputs();
}

void Runner::set_input_shape(const std::string& name, const std::vector<std::int64_t>& shape) {
  const std::scoped_lock lock(state_->mutex);
  state_->jobs.finish();
  state_->binding.set_input_shape(name, shape);
}

std::pair<std::uint32_t, int> Runner::execute_async(const std::vector<TensorBuffer*>& inputs,
                                                    const std::vector<TensorBuffer*>& outputs,
                                                    const std::optional<Stream>& stream) {
  const std::scoped_lock lock(state_->mutex);
  const auto bound = state_->binding.bind(inputs, outputs);
  std::vector<detail::Use> uses;
  bound->for_each_buffer(
      [&](const Placement& buffer, auto intent) { buffer.add_uses(uses, intent); });
  std::vector<Placement> held;
  held.reserve(bound->buffers().size());
  for (const Placement& buffer : bound->buffers()) held.push_back(buffer.for_queue());

  detail::Queue& queue = stream ? Internals::of(*stream) : state_->queue;
  std::vector<detail::WorkRef> first;
  if (!stream) first = detail::timeline::dependencies(uses, queue.id());
  if (detail::WorkRef last = state_->jobs.last(); last && last->queue() != queue.id()) {
    first.push_back(std::move(last));
  }
  const std::uint32_t id = state_->jobs.next_id();
  detail::WorkRef job = queue.submit(
      concat("job ", id), std::move(uses),
      [&executor = state_->executor, held = std::move(held)](
          const detail::ExecutionContext& context) { executor.run(held, context); },
      std::move(first));
  bound->note_queued(job);
  state_->jobs.add(std::move(job));
  return {id, 0};
}

int Runner::wait(std::int64_t job, int milliseconds) {
  const detail::Deadline deadline =
      milliseconds < 0 ? detail::no_deadline
                       : std::chrono::steady_clock::now() + std::chrono::milliseconds(milliseconds);
  return state_->jobs.wait(job, deadline) ? 0 : 1;
}

void Runner::run(const std::vector<TensorBuffer*>& inputs,
                 const std::vector<TensorBuffer*>& outputs) {
  const std::scoped_lock lock(state_->mutex);
  if (!detail::timeline::is_idle()) state_->jobs.finish();
  const auto bound = state_->binding.bind(inputs, outputs);
  bound->for_each_buffer([](const Placement& buffer, auto intent) { buffer.await(intent); });
  state_->executor.run(bound->buffers(), {});
}

RunnerStatistics Runner::statistics() const { return state_->executor.statistics(); }

}  // namespace tbuf
