#include "tbuf/run/buffer_manager.h"

#include <algorithm>
#include <map>
#include <ostream>

#include "core/base/text.h"
#include "core/buffer/plain_bytes.h"
#include "core/runner/binding_group.h"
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

  /// What a change replaces whole, or not at all.
  struct Groups {
    BindingGroup inputs;
    BindingGroup outputs;
    /// Why the runner gives no outputs for the inputs' shapes, while they are set one by one.
    std::optional<Error> refusal{};

    BindingGroup& of(BindingIndex place) { return place.is_input ? inputs : outputs; }
  };

  State(const std::vector<TensorDesc>& inputs, const std::vector<TensorDesc>& outputs,
        const Device& device)
      : groups{{BindingGroup::Role::inputs, inputs, device},
               {BindingGroup::Role::outputs, outputs, device}} {
    for (std::size_t index = 0; index < inputs.size(); ++index) add(inputs[index], {true, index});
    for (std::size_t index = 0; index < outputs.size(); ++index)
      add(outputs[index], {false, index});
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

  const Binding& sized(const Binding& binding) const {
    if (!binding.desc.is_dynamic()) return binding;
    if (groups.refusal) throw Error(*groups.refusal);
    const bool follows = runner != nullptr && !find(binding.name()).is_input;
    fail(ErrorCode::invalid_argument, "the binding ", binding.desc.to_string(), " is dynamic; ",
         follows ? "call set_shape for each dynamic input, or take an output whose size depends "
                   "on the data from the runner's get_outputs()"
                 : "call set_shape first");
  }

  const BindingGroup& sized(const BindingGroup& group) const {
    for (const Binding& binding : group.bindings()) sized(binding);
    return group;
  }

  const Binding& sized(std::string_view name) {
    const BindingIndex place = find(name);
    return sized(groups.of(place).bindings()[place.index]);
  }

  void derive_outputs(Groups& next) const {
    std::vector<TensorDesc> inputs;
    std::size_t dynamic_inputs = 0;
    for (const Binding& binding : next.inputs.bindings()) {
      if (binding.desc.is_dynamic()) return;
      inputs.push_back(binding.desc);
      dynamic_inputs += binding.declared.is_dynamic() ? 1 : 0;
    }
    std::vector<TensorDesc> outputs = values_of(runner->get_output_tensors());
    next.refusal.reset();
    try {
      outputs = runner->describe_outputs(inputs);
    } catch (const Error& error) {
      if (dynamic_inputs == 1) throw;
      next.refusal = error;
    }
    for (std::size_t index = 0; index < outputs.size(); ++index) {
      next.outputs.set_desc(index, outputs[index]);
    }
  }

  void commit(Groups next) {
    groups = std::move(next);
    list_addresses();
  }

  void list_addresses() {
    addresses.resize(names.size());
    address_failure.reset();
    auto address = addresses.begin();
    try {
      for (const BindingGroup* group : {&groups.inputs, &groups.outputs}) {
        for (const Binding& binding : group->bindings()) {
          *address++ = binding.tensors.device ? pointer_to(binding.device_memory()) : nullptr;
        }
      }
    } catch (const Error& error) {
      // All else works on a device that cannot tell its addresses.
      address_failure = error;
    }
  }

  Groups groups;
  const Runner* runner = nullptr;
  std::vector<std::string> names;
  std::map<std::string, BindingIndex, std::less<>> places;
  std::vector<void*> addresses;
  std::optional<Error> address_failure;
};

BufferManager::BufferManager(const Runner& runner)
    : BufferManager(values_of(runner.get_input_tensors()), values_of(runner.get_output_tensors()),
                    runner.get_device()) {
  state_->runner = &runner;
}

BufferManager::BufferManager(const std::vector<TensorDesc>& inputs,
                             const std::vector<TensorDesc>& outputs, const Device& device)
    : state_(std::make_unique<State>(inputs, outputs, device)) {}

BufferManager::BufferManager(BufferManager&& other) noexcept = default;
BufferManager& BufferManager::operator=(BufferManager&& other) noexcept = default;
BufferManager::~BufferManager() = default;

const std::vector<void*>& BufferManager::get_device_bindings() const {
  state_->sized(state_->groups.inputs);
  state_->sized(state_->groups.outputs);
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
  return state_->sized(state_->groups.inputs).device_tensors();
}

const std::vector<TensorBuffer*>& BufferManager::get_outputs() const {
  return state_->sized(state_->groups.outputs).device_tensors();
}

void BufferManager::set_shape(std::string_view name, const std::vector<std::int64_t>& shape) {
  const State::BindingIndex place = state_->find(name);
  const Binding& binding = state_->groups.of(place).bindings()[place.index];
  if (!fills_in(shape, binding.declared)) {
    fail(ErrorCode::invalid_argument, "the binding ", binding.declared.to_string(),
         " cannot take the shape ", bracketed(shape), ": give each -1 a size, and keep the rest");
  }
  if (shape == binding.desc.get_shape()) return;
  if (state_->runner != nullptr && !place.is_input) {
    fail(ErrorCode::invalid_argument, "the output ", quote(name),
         " takes its shape from the runner; set the shapes of the inputs instead");
  }
  State::Groups next = state_->groups;
  next.of(place).set_desc(place.index, binding.declared.with_shape(shape));
  if (state_->runner != nullptr) state_->derive_outputs(next);
  state_->commit(std::move(next));
}

void BufferManager::set_binding(std::string_view name, TensorBuffer* foreign) {
  const State::BindingIndex place = state_->find(name);
  State::Groups next = state_->groups;
  next.of(place).set_foreign(place.index, foreign);
  state_->commit(std::move(next));
}

void BufferManager::copy_input_to_device() { state_->sized(state_->groups.inputs).transfer({}); }
void BufferManager::copy_output_to_host() { state_->sized(state_->groups.outputs).transfer({}); }

void BufferManager::copy_input_to_device_async(const Stream& stream) {
  state_->sized(state_->groups.inputs).transfer(stream);
}

void BufferManager::copy_output_to_host_async(const Stream& stream) {
  state_->sized(state_->groups.outputs).transfer(stream);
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
