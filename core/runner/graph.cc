#include "core/runner/graph.h"

#include <map>
#include <set>

#include "core/base/failure_context.h"
#include "core/op/desc_fields.h"

namespace tbuf::detail {
namespace {

template <class... Parts>
[[noreturn]] void refuse_wiring(const Parts&... parts) {
  fail(ErrorCode::invalid_argument, parts...);
}

std::vector<TensorDesc> pick(const std::vector<TensorDesc>& tensors,
                             const std::vector<std::size_t>& indices) {
  std::vector<TensorDesc> picked;
  picked.reserve(indices.size());
  for (const std::size_t index : indices) picked.push_back(tensors[index]);
  return picked;
}

template <class Body>
void in_step(std::size_t index, Body body) {
  with_context(body, [index] { return concat("step ", index + 1); });
}

class Builder {
 public:
  explicit Builder(Graph& graph) : graph_(graph) {}

  void add_input(const TensorDesc& desc) {
    require_dense_input(desc);
    graph_.inputs.push_back(define(desc));
    bound_.insert(graph_.inputs.back());
  }

  void add_step(const Pipeline::Step& given) {
    Graph::Step step{given.op, given.tactic};
    for (const std::string& name : given.inputs) step.inputs.push_back(find(name));
    if (given.inputs.empty()) {
      for (const TensorDesc& dictated : step.op.describe_inputs()) {
        if (!numbers_.contains(dictated.get_name())) add_input(dictated);
        step.inputs.push_back(find(dictated.get_name()));
      }
    }
    const std::vector<TensorDesc> outputs =
        step.op.describe_outputs(pick(graph_.tensors, step.inputs));
    if (!given.outputs.empty() && given.outputs.size() != outputs.size()) {
      refuse_wiring("op ", quote(step.op.name()), " gives ", outputs.size(),
                    " outputs, and the step names ", given.outputs.size());
    }
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      step.outputs.push_back(
          define(given.outputs.empty() ? outputs[i] : outputs[i].with_name(given.outputs[i])));
    }
    graph_.steps.push_back(std::move(step));
  }

  void add_output(const std::string& name) {
    const std::size_t tensor = find(name);
    if (!bound_.insert(tensor).second) {
      refuse_wiring("the output ", quote(name),
                    " is an input, or is named twice; to copy a tensor, add a convert step");
    }
    graph_.outputs.push_back(tensor);
  }

 private:
  std::size_t define(const TensorDesc& desc) {
    if (desc.get_name().empty()) {
      refuse_wiring("the tensor ", desc.to_string(),
                    " needs a name; a step's \"outputs\" give those");
    }
    if (!numbers_.emplace(desc.get_name(), graph_.tensors.size()).second) {
      refuse_wiring("two tensors are named ", quote(desc.get_name()));
    }
    graph_.tensors.push_back(desc);
    return graph_.tensors.size() - 1;
  }

  std::size_t find(const std::string& name) const {
    if (const auto found = numbers_.find(name); found != numbers_.end()) return found->second;
    std::vector<std::string> known;
    known.reserve(graph_.tensors.size());
    for (const TensorDesc& tensor : graph_.tensors) known.push_back(tensor.get_name());
    refuse_wiring("there is no tensor ", quote(name), "; so far there are: ", quote_all(known));
  }

  Graph& graph_;
  std::map<std::string, std::size_t> numbers_;
  std::set<std::size_t> bound_;  // The inputs and the outputs so far.
};

}  // namespace

Graph::Graph(const Pipeline& pipeline) {
  if (pipeline.steps.empty()) refuse_wiring("the pipeline has no step");
  Builder builder(*this);
  for (const TensorDesc& input : pipeline.inputs) builder.add_input(input);
  for (const Pipeline::Step& step : pipeline.steps) {
    in_step(steps.size(), [&] { builder.add_step(step); });
  }
  for (const std::string& name : pipeline.outputs) builder.add_output(name);
  if (pipeline.outputs.empty()) outputs = steps.back().outputs;
}

std::vector<TensorDesc> Graph::describe_outputs(const std::vector<TensorDesc>& given) const {
  std::vector<TensorDesc> all = tensors;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    all[inputs[i]] = given[i].with_name(tensors[inputs[i]].get_name());
  }
  for (std::size_t index = 0; index < steps.size(); ++index) {
    in_step(index, [&, &step = steps[index]] {
      const std::vector<TensorDesc> made = step.op.describe_outputs(pick(all, step.inputs));
      if (made.size() != step.outputs.size()) {
        refuse_wiring("op ", quote(step.op.name()), " now gives ", made.size(),
                      " outputs, after describing ", step.outputs.size());
      }
      for (std::size_t i = 0; i < made.size(); ++i) {
        all[step.outputs[i]] = made[i].with_name(tensors[step.outputs[i]].get_name());
      }
    });
  }
  return pick(all, outputs);
}

}  // namespace tbuf::detail
