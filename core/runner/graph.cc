#include "core/runner/graph.h"

#include <map>
#include <set>

#include "core/base/failure_context.h"
#include "core/op/desc_fields.h"
#include "core/op/op_state.h"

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

/// A step's inputs, with the optional ones for which `is_given` holds.
template <class IsGiven>
std::vector<TensorDesc> inputs_of(const Graph::Step& step, const std::vector<TensorDesc>& tensors,
                                  IsGiven is_given) {
  std::vector<TensorDesc> inputs = pick(tensors, step.inputs);
  for (const std::size_t index : step.optional_inputs) {
    if (is_given(index)) inputs.push_back(tensors[index]);
  }
  return inputs;
}

/// An engine reports a tensor whose rank the model leaves out as a scalar.
bool takes_any_shape(const OpState& op, const TensorDesc& dictated) {
  return op.estimates() && dictated.get_shape().empty();
}

template <class Body>
void in_step(std::size_t index, Body body) {
  with_context(body, [index] { return concat("step ", index + 1); });
}

class Builder {
 public:
  explicit Builder(Graph& graph) : graph_(graph) {}

  void add_input(const TensorDesc& desc, bool has_any_shape = false) {
    require_dense_input(desc);
    graph_.inputs.push_back(define(desc, {.is_estimate = has_any_shape}));
    bound_.insert(graph_.inputs.back());
  }

  void add_step(const Pipeline::Step& given) {
    Graph::Step step{given.op, given.tactic};
    const OpState& op = OpState::of(step.op);
    for (const std::string& name : given.inputs) step.inputs.push_back(find(name));
    if (given.inputs.empty()) add_dictated_inputs(op, step);
    add_optional_inputs(op, step, given.inputs.empty());

    bool is_estimate = op.estimates();
    for (const auto* inputs : {&step.inputs, &step.optional_inputs}) {
      for (const std::size_t input : *inputs) {
        graph_.traits[input].last_reader = graph_.steps.size();
        is_estimate |= graph_.traits[input].is_estimate;
      }
    }

    const std::vector<TensorDesc> outputs =
        op.describe_outputs(inputs_of(step, graph_.tensors, [&](std::size_t input) {
          return !graph_.traits[input].is_optional;
        }));
    if (!given.outputs.empty() && given.outputs.size() != outputs.size()) {
      refuse_wiring("op ", quote(op.name), " gives ", outputs.size(),
                    " outputs, and the step names ", given.outputs.size());
    }
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      // A model's names are not the pipeline's to choose, so from here on they mean its outputs.
      if (given.outputs.empty() && op.estimates()) numbers_.erase(outputs[i].get_name());
      step.outputs.push_back(
          define(given.outputs.empty() ? outputs[i] : outputs[i].with_name(given.outputs[i]),
                 {.is_estimate = is_estimate, .maker = graph_.steps.size()}));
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
  void add_dictated_inputs(const OpState& op, Graph::Step& step) {
    for (const TensorDesc& dictated : op.describe_inputs()) {
      if (!numbers_.contains(dictated.get_name())) {
        add_input(dictated, takes_any_shape(op, dictated));
      }
      step.inputs.push_back(find(dictated.get_name()));
    }
  }

  /// Those whose names are new become optional inputs of the pipeline. They take up no name, so
  /// that they are in no later step's way.
  void add_optional_inputs(const OpState& op, Graph::Step& step, bool goes_by_name) {
    const std::vector<TensorDesc> optional = op.describe_optional_inputs();
    if (optional.empty()) return;
    const std::size_t required = std::min(op.describe_inputs().size(), step.inputs.size());
    step.optional_inputs.assign(step.inputs.begin() + required, step.inputs.end());
    step.inputs.resize(required);
    for (const TensorDesc& desc : optional) {
      if (numbers_.contains(desc.get_name())) {
        if (goes_by_name) step.optional_inputs.push_back(find(desc.get_name()));
        continue;
      }
      const auto [entry, is_new] =
          graph_.optional_by_name.emplace(desc.get_name(), graph_.tensors.size());
      if (is_new) {
        graph_.optional_inputs.push_back(
            append(desc, {.is_optional = true, .is_estimate = takes_any_shape(op, desc)}));
      }
      step.optional_inputs.push_back(entry->second);
    }
  }

  std::size_t append(const TensorDesc& desc, const Graph::Traits& traits) {
    graph_.tensors.push_back(desc);
    graph_.traits.push_back(traits);
    return graph_.tensors.size() - 1;
  }

  std::size_t define(const TensorDesc& desc, const Graph::Traits& traits) {
    if (desc.get_name().empty()) {
      refuse_wiring("the tensor ", desc.to_string(),
                    " needs a name; a step's \"outputs\" give those");
    }
    if (!numbers_.emplace(desc.get_name(), graph_.tensors.size()).second) {
      refuse_wiring("two tensors are named ", quote(desc.get_name()));
    }
    return append(desc, traits);
  }

  std::size_t find(const std::string& name) const {
    if (const auto found = numbers_.find(name); found != numbers_.end()) return found->second;
    std::vector<std::string> known;
    for (std::size_t i = 0; i < graph_.tensors.size(); ++i) {
      if (!graph_.traits[i].is_optional) known.push_back(graph_.tensors[i].get_name());
    }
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
  for (const std::size_t output : outputs) traits[output].is_output = true;
}

std::vector<TensorDesc> Graph::describe_outputs(const std::vector<TensorDesc>& given) const {
  std::vector<TensorDesc> all = tensors;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    all[inputs[i]] = given[i].with_name(tensors[inputs[i]].get_name());
  }
  std::set<std::size_t> supplied;
  for (std::size_t i = inputs.size(); i < given.size(); ++i) {
    const std::size_t index = optional_by_name.at(given[i].get_name());
    all[index] = given[i];
    supplied.insert(index);
  }
  const auto is_given = [&](std::size_t index) {
    return !traits[index].is_optional || supplied.contains(index);
  };
  for (std::size_t index = 0; index < steps.size(); ++index) {
    in_step(index, [&, &step = steps[index]] {
      const std::vector<TensorDesc> made = step.op.describe_outputs(inputs_of(step, all, is_given));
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
