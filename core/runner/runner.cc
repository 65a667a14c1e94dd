#include "tbuf/run/runner.h"

#include <map>
#include <mutex>

#include "core/base/text.h"
#include "core/base/turn.h"
#include "core/buffer/buffer_state.h"
#include "core/diagnostics/access_watch.h"
#include "core/runner/io_binding.h"
#include "core/runner/jobs.h"
#include "core/stream/host_access.h"
#include "core/stream/queue.h"

namespace tbuf {
namespace {

using detail::Internals;
using detail::Placement;
using Call = detail::IoBinding::Call;

/// Numbers a runner, and adds the last of its ops so that people can tell which one it is.
std::string default_name(const detail::Graph& graph) {
  static std::atomic<std::uint64_t> count{0};
  return concat("runner ", ++count, " (", printable(graph.steps.back().op.name()), ")");
}

}  // namespace

struct Runner::State {
  State(std::shared_ptr<const detail::Graph> steps, const Device& on)
      : device(on), graph(std::move(steps)), name(default_name(*graph)) {}

  /// Runs a job on the calling thread, and then calls `finish` with its buffers.
  template <class Finish>
  void run(const std::vector<TensorBuffer*>& inputs, const std::vector<TensorBuffer*>& outputs,
           Call call, Finish finish);

  const Device device;
  const std::shared_ptr<const detail::Graph> graph;
  detail::Executor executor{*graph, Internals::of(device)};
  detail::Jobs jobs;
  detail::Queue queue{Internals::of(device)};

  detail::Turn turn;  // Its holder may use these two, and keeps the jobs in one order.
  detail::IoBinding binding{*graph, executor, [this] {
                              const std::scoped_lock in_turn(turn);
                              binding.own_outputs();
                            }};
  std::string name;

  // The binding knows this too, but cloning must not wait for a job's turn to end.
  std::mutex in_place_mutex;
  std::map<std::string, std::string> in_place;
};

std::unique_ptr<Runner> Runner::create(const Pipeline& pipeline, const Device& device) {
  const auto graph = std::make_shared<const detail::Graph>(pipeline);
  return std::unique_ptr<Runner>(new Runner(std::make_unique<State>(graph, device)));
}

std::unique_ptr<Runner> Runner::clone() const {
  auto state = std::make_unique<State>(state_->graph, state_->device);
  {
    const std::scoped_lock lock(state_->in_place_mutex);
    state->in_place = state_->in_place;
  }
  for (const auto& [output, input] : state->in_place) state->binding.allow_in_place(output, input);
  return std::unique_ptr<Runner>(new Runner(std::move(state)));
}

Runner::Runner(std::unique_ptr<State> state) : state_(std::move(state)) {}
Runner::~Runner() { state_->jobs.finish(); }

std::shared_ptr<const detail::Graph> Runner::graph() const { return state_->graph; }
Device Runner::get_device() const { return state_->device; }

const std::vector<std::string>& Runner::get_providers() const {
  return state_->executor.providers();
}

const std::vector<const TensorDesc*>& Runner::get_input_tensors() const {
  return state_->binding.input_descs();
}

const std::vector<const TensorDesc*>& Runner::get_output_tensors() const {
  return state_->binding.output_descs();
}

const std::vector<const TensorDesc*>& Runner::get_optional_input_tensors() const {
  return state_->binding.optional_descs();
}

void Runner::allow_in_place(const std::string& output, const std::string& input) {
  const std::scoped_lock turn(state_->turn);
  state_->binding.allow_in_place(output, input);
  const std::scoped_lock lock(state_->in_place_mutex);
  state_->in_place[output] = input;
}

std::vector<TensorDesc> Runner::describe_outputs(const std::vector<TensorDesc>& inputs) const {
  return state_->binding.describe_outputs(inputs);
}

const std::vector<TensorBuffer*>& Runner::get_inputs() {
  const std::scoped_lock turn(state_->turn);
  return state_->binding.own_inputs();
}

const std::vector<TensorBuffer*>& Runner::get_outputs() {
  const std::scoped_lock turn(state_->turn);
  return state_->binding.own_outputs();
}

// Each call below waits before it takes its turn, so that it holds up no other thread meanwhile.
// The same wait within the turn only covers what another thread has queued in between.

void Runner::set_input_shape(const std::string& name, const std::vector<std::int64_t>& shape) {
  state_->jobs.finish();
  const std::scoped_lock turn(state_->turn);
  state_->jobs.finish();
  state_->binding.set_input_shape(name, shape);
}

std::pair<std::uint32_t, int> Runner::execute_async(const std::vector<TensorBuffer*>& inputs,
                                                    const std::vector<TensorBuffer*>& outputs,
                                                    const std::optional<Stream>& stream) {
  detail::Queue& queue = stream ? Internals::of(*stream) : state_->queue;
  queue.make_room();
  const std::scoped_lock turn(state_->turn);
  const auto bound = state_->binding.bind(inputs, outputs, Call::execute_async);
  const std::uint32_t id = state_->jobs.next_id();

  detail::Submission job{concat("job ", id, " of ", state_->name)};
  bound->for_each_buffer(
      [&](const Placement& buffer, auto intent) { buffer.add_uses(job.uses, intent); });
  job.body = [&executor = state_->executor,
              buffers = bound->buffers()](const detail::ExecutionContext& context) mutable {
    executor.run(buffers, context);
  };
  if (detail::WorkRef last = state_->jobs.last()) job.dependencies.push_back(std::move(last));
  job.involves_a_vendor = Internals::of(state_->device)->has_streams();
  if (!stream) {
    for (const detail::Use& use : job.uses) job.after_conflicts.push_back(use.footprint);
  }

  detail::WorkRef queued = queue.submit(std::move(job));
  bound->note_queued(queued);
  state_->jobs.add(std::move(queued));
  return {id, 0};
}

int Runner::wait(std::int64_t job, int milliseconds) {
  const detail::Deadline deadline =
      milliseconds < 0 ? detail::no_deadline
                       : detail::deadline_after(std::chrono::milliseconds(milliseconds));
  return state_->jobs.wait(job, deadline) ? 0 : 1;
}

Event Runner::event(std::int64_t job) const {
  detail::WorkRef work = state_->jobs.find(job);
  return Internals::handle(work ? std::move(work) : state_->queue.make_finished_work());
}

template <class Finish>
void Runner::State::run(const std::vector<TensorBuffer*>& inputs,
                        const std::vector<TensorBuffer*>& outputs, Call call, Finish finish) {
  if (!detail::nothing_to_await()) {
    jobs.finish();
    std::vector<detail::Use> uses;
    {
      // Another thread may be resizing an own buffer, so only the binding may look at those.
      const std::scoped_lock in_turn(turn);
      binding.bind(inputs, outputs, call)
          ->for_each_buffer(
              [&](const Placement& buffer, auto intent) { buffer.add_uses(uses, intent); });
    }
    for (const detail::Use& use : uses) await(use.footprint);
    detail::AccessWatch::note_blocking_work(uses);
  }
  const std::scoped_lock in_turn(turn);
  if (!detail::nothing_to_await()) jobs.finish();
  const auto bound = binding.bind(inputs, outputs, call);
  bound->for_each_buffer([](const Placement& buffer, auto intent) { await(buffer, intent); });
  executor.run(bound->buffers(), {});
  finish(bound->buffers());
}

void Runner::run(const std::vector<TensorBuffer*>& inputs,
                 const std::vector<TensorBuffer*>& outputs) {
  state_->run(inputs, outputs, Call::run, [](const detail::JobBuffers&) {});
}

std::vector<std::unique_ptr<TensorBuffer>> Runner::evaluate(
    const std::vector<TensorBuffer*>& inputs, const std::vector<TensorBuffer*>& outputs) {
  std::vector<std::unique_ptr<TensorBuffer>> results;
  results.reserve(state_->graph->outputs.size());
  state_->run(inputs, outputs, Call::evaluate, [&](detail::JobBuffers& job) {
    for (std::size_t i = 0; i < job.plans.size(); ++i) {
      std::optional<Placement>& result = job.plans[i].result;
      results.push_back(
          detail::BufferState::make_buffer(result ? std::move(*result) : job.output(i)));
    }
  });
  return results;
}

void Runner::set_name(std::string_view name) {
  const std::scoped_lock turn(state_->turn);
  state_->name = "runner " + quote(name);
}

RunnerStatistics Runner::statistics() const { return state_->executor.statistics(); }

}  // namespace tbuf
