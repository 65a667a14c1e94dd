#include "tbuf/run/buffer_manager.h"

#include <algorithm>
#include <map>
#include <ostream>

#include "core/base/text.h"
#include "core/buffer/plain_bytes.h"
#include "core/runner/binding_group.h"
#include "core/runner/graph.h"
#include "core/runner/shape_round.h"
#include "core/tensor/print.h"
#include "tbuf/run/runner.h"

namespace tbuf {
namespace {

using detail::Binding;
using detail::BindingGroup;

std::vector<TensorDesc> values_of(const std::vector<const TensorDesc*>& descs) {
  std::vector<TensorDesc> values;
  values.reserve(descs.size());
  for (const TensorDesc* desc : descs) values.push_back(*desc);
  return values;
}

bool fills_in(const std::vector<std::int64_t>& shape, const TensorDesc& declared) {
  return std::ranges::equal(shape, declared.get_shape(), [](std::int64_t size, std::int64_t fixed) {
    return size >= 0 && (fixed == -1 || size == fixed);
  });
}

}  // namespace

struct BufferManager::State {
  struct BindingIndex {
    bool is_input;
    std::size_t index;
  };

  State(const std::vector<TensorDesc>& input_descs, const std::vector<TensorDesc>& output_descs,
        const Device& device)
      : inputs(BindingGroup::Role::inputs, input_descs, device),
        outputs(BindingGroup::Role::outputs, output_descs, device) {
    for (std::size_t i = 0; i < input_descs.size(); ++i) add(input_descs[i], {true, i});
    for (std::size_t i = 0; i < output_descs.size(); ++i) add(output_descs[i], {false, i});
    addresses.resize(names.size());
    list_addresses();
  }

  void add(const TensorDesc& desc, BindingIndex place) {
    if (!places.emplace(names.emplace_back(desc.get_name()), place).second) {
      fail(ErrorCode::invalid_argument, "two bindings are named ", quote(desc.get_name()));
    }
  }

  BindingIndex find(std::string_view name) const {
    const auto found = places.find(name);
    if (found == places.end()) {
      fail(ErrorCode::invalid_argument, "there is no binding ", quote(name), "; the bindings are ",
           quote_all(names));
    }
    return found->second;
  }

  BindingGroup& group_of(BindingIndex place) { return place.is_input ? inputs : outputs; }

  const Binding& sized(const Binding& binding) const {
    if (!binding.desc.is_dynamic()) return binding;
    if (refusal) throw Error(*refusal);
    const bool follows = has_runner && !find(binding.name()).is_input;
    fail(ErrorCode::invalid_argument, "the binding ", binding.desc.to_string(), " is dynamic; ",
         follows ? "call set_shape for each dynamic input, or take an output whose size depends "
                   "on the data from the runner's get_outputs()"
                 : "call set_shape first");
  }

  BindingGroup& sized(BindingGroup& group) {
    if (&group == &outputs) end_shape_round();
    if (group.unsized_count() > 0) {
      for (const Binding& binding : group.bindings()) sized(binding);
    }
    return group;
  }

  const Binding& sized(std::string_view name) {
    const BindingIndex place = find(name);
    if (!place.is_input) end_shape_round();
    return sized(group_of(place).bindings()[place.index]);
  }

  void transfer(BindingGroup& group, const std::optional<Stream>& stream) {
    end_shape_round();
    sized(group).transfer(stream);
  }

  /// Gives the outputs the shapes that follow from the inputs, as those will be after `change`.
  void follow_inputs(const BindingGroup::Change& change) {
    std::vector<TensorDesc> given;
    given.reserve(inputs.bindings().size());
    for (const Binding& input : inputs.bindings()) given.push_back(input.desc);
    for (const auto& [index, input] : change.bindings) given[index] = input.desc;
    if (std::ranges::any_of(given, &TensorDesc::is_dynamic)) return;

    std::vector<TensorDesc> descs;
    descs.reserve(outputs.bindings().size());
    for (const Binding& output : outputs.bindings()) descs.push_back(output.declared);
    std::optional<Error> error_of_ops;
    try {
      const std::vector<TensorDesc> described = graph->describe_outputs(given);
      for (std::size_t i = 0; i < descs.size(); ++i) {
        const TensorDesc& now = outputs.bindings()[i].desc;
        descs[i] = now == described[i]
                       ? now
                       : described[i].with_attr("device", descs[i].get_attr<std::string>("device"));
      }
    } catch (const Error& error) {
      if (dynamic_inputs == 1) throw;
      error_of_ops = error;
    }
    apply(outputs, outputs.prepare_descs(0, descs));
    refusal = error_of_ops;
  }

  void end_shape_round() {
    if (shape_round.outputs_are_behind()) follow_inputs({});
    shape_round.end();
  }

  void apply(BindingGroup& group, const BindingGroup::Change& change) {
    group.apply(change);
    const std::size_t first = &group == &inputs ? 0 : inputs.bindings().size();
    for (const auto& [index, binding] : change.bindings) list_address(first + index, binding);
  }

  void list_address(std::size_t index, const Binding& binding) {
    try {
      addresses[index] = binding.tensors.device ? pointer_to(binding.device_memory()) : nullptr;
    } catch (const Error& error) {
      // All else works on a device that cannot tell its addresses.
      if (!address_failure) address_failure = error;
    }
  }

  void list_addresses() {
    address_failure.reset();
    std::size_t index = 0;
    for (const Binding& input : inputs.bindings()) list_address(index++, input);
    for (const Binding& output : outputs.bindings()) list_address(index++, output);
  }

  BindingGroup inputs;
  BindingGroup outputs;
  std::vector<std::string> names;
  std::map<std::string, BindingIndex, std::less<>> places;
  std::vector<void*> addresses;
  std::optional<Error> address_failure;

  bool has_runner = false;
  const std::size_t dynamic_inputs = inputs.unsized_count();
  std::shared_ptr<const detail::Graph> graph;  ///< The runner's, if an input can change its shape.
  detail::ShapeRound shape_round{dynamic_inputs};
  /// Why the ops give no outputs for the inputs' shapes, while those are set one by one.
  std::optional<Error> refusal;
};

BufferManager::BufferManager(const Runner& runner)
    : BufferManager(values_of(runner.get_input_tensors()), values_of(runner.get_output_tensors()),
                    runner.get_device()) {
  state_->has_runner = true;
  if (state_->dynamic_inputs > 0) state_->graph = runner.graph();
}

BufferManager::BufferManager(const std::vector<TensorDesc>& inputs,
                             const std::vector<TensorDesc>& outputs, const Device& device)
    : state_(std::make_unique<State>(inputs, outputs, device)) {}

BufferManager::BufferManager(BufferManager&& other) noexcept = default;
BufferManager& BufferManager::operator=(BufferManager&& other) noexcept = default;
BufferManager::~BufferManager() = default;

const std::vector<void*>& BufferManager::get_device_bindings() const {
  state_->sized(state_->inputs);
  state_->sized(state_->outputs);
  if (state_->address_failure) state_->list_addresses();  // The failure may have passed.
  if (state_->address_failure) throw Error(*state_->address_failure);
  return state_->addresses;
}

void* BufferManager::get_device_buffer(std::string_view name) const {
  return pointer_to(state_->sized(name).device_memory());
}

void* BufferManager::get_host_buffer(std::string_view name) const {
  return reinterpret_cast<void*>(state_->sized(name).slot.host->data().first);
}

std::size_t BufferManager::size(std::string_view name) const {
  return state_->sized(name).desc.get_storage_size();
}

TensorBuffer& BufferManager::get_host_tensor(std::string_view name) const {
  return *state_->sized(name).tensors.host;
}

TensorBuffer& BufferManager::get_device_tensor(std::string_view name) const {
  return *state_->sized(name).tensors.device;
}

const std::vector<TensorBuffer*>& BufferManager::get_inputs() const {
  return state_->sized(state_->inputs).device_tensors();
}

const std::vector<TensorBuffer*>& BufferManager::get_outputs() const {
  return state_->sized(state_->outputs).device_tensors();
}

void BufferManager::set_shape(std::string_view name, const std::vector<std::int64_t>& shape) {
  const State::BindingIndex place = state_->find(name);
  if (!place.is_input) state_->end_shape_round();
  BindingGroup& group = state_->group_of(place);
  const Binding& binding = group.bindings()[place.index];
  if (!fills_in(shape, binding.declared)) {
    fail(ErrorCode::invalid_argument, "the binding ", binding.declared.to_string(),
         " cannot take the shape ", bracketed(shape), ": give each -1 a size, and keep the rest");
  }
  const bool changes = shape != binding.desc.get_shape();
  if (changes && state_->has_runner && !place.is_input) {
    fail(ErrorCode::invalid_argument, "the output ", quote(name),
         " takes its shape from the runner; set the shapes of the inputs instead");
  }
  const TensorDesc desc = changes ? binding.declared.with_shape(shape) : binding.desc;
  const BindingGroup::Change change = group.prepare_descs(place.index, {&desc, 1});
  if (state_->has_runner && place.is_input && binding.declared.is_dynamic()) {
    detail::ShapeRound& round = state_->shape_round;
    if (round.asks_next() && (changes || round.outputs_are_behind())) state_->follow_inputs(change);
    round.count_call();
  }
  state_->apply(group, change);
}

void BufferManager::set_binding(std::string_view name, TensorBuffer* foreign) {
  const State::BindingIndex place = state_->find(name);
  if (!place.is_input && foreign != nullptr) state_->end_shape_round();
  BindingGroup& group = state_->group_of(place);
  state_->apply(group, group.prepare_foreign(place.index, foreign));
}

void BufferManager::copy_input_to_device() { state_->transfer(state_->inputs, {}); }
void BufferManager::copy_output_to_host() { state_->transfer(state_->outputs, {}); }

void BufferManager::copy_input_to_device_async(const Stream& stream) {
  state_->transfer(state_->inputs, stream);
}

void BufferManager::copy_output_to_host_async(const Stream& stream) {
  state_->transfer(state_->outputs, stream);
}

void BufferManager::dump_buffer(std::ostream& out, std::string_view name) const {
  TensorBuffer& host = get_host_tensor(name);
  const TensorDesc& desc = *host.get_tensor();
  out << desc.to_string() << '\n';
  const std::size_t row = desc.get_shape().empty() ? 1 : desc.get_shape().back();
  print_elements(out, host, 0, desc.get_element_num(), row);
}

void BufferManager::print_as(DType dtype, std::ostream& out, const void* host, std::size_t size,
                             std::size_t row_count) {
  const std::size_t element_size = bit_width(dtype) / 8;
  if (size % element_size != 0 || row_count == 0) {
    fail(ErrorCode::invalid_argument, "cannot print ", size, " bytes as ", to_string(dtype),
         " with ", row_count, " to a line");
  }
  const TensorDesc desc = bytes_desc("values", size / element_size).with_dtype(dtype);
  print_elements(out, *TensorBuffer::wrap_host(desc, host), 0, desc.get_element_num(), row_count);
}

}  // namespace tbuf
