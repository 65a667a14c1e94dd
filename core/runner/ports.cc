#include "core/runner/ports.h"

#include "core/base/text.h"
#include "core/buffer/buffer_state.h"
#include "core/runner/fit.h"

namespace tbuf::detail {
namespace {

TensorDesc on_device(const TensorDesc& desc, const DeviceState& device) {
  return desc.with_attr("device", device.uri());
}

/// What an output is until a job says more.
TensorDesc empty_where_unknown(const TensorDesc& desc) {
  std::vector<std::int64_t> shape = desc.get_shape();
  std::ranges::replace(shape, -1, 0);
  return desc.with_shape(std::move(shape));
}

std::string describe_all(const std::vector<const TensorDesc*>& descs) {
  std::vector<std::string> texts;
  texts.reserve(descs.size());
  for (const TensorDesc* desc : descs) texts.push_back(desc->to_string());
  return texts.empty() ? "none" : join(texts, "; ");
}

}  // namespace

Placement Ports::Port::placement_for(const TensorDesc& desc) const {
  const TensorDesc sized = on_device(empty_where_unknown(desc), *device);
  if (own) {
    const Placement& old = BufferState::of(*own).placement;
    if (sized.get_storage_size() <= old.memory().record().size) return {sized, old.pieces};
  }
  return Placement::allocate(sized, device, MemoryKind::shared);
}

void Ports::Port::take(Placement placement) {
  if (own) {
    BufferState::of(*own).placement = std::move(placement);
  } else {
    own = BufferState::make_buffer(std::move(placement));
  }
}

Ports::Side::Side(const Graph& graph, const Executor& executor,
                  const std::vector<std::size_t>& tensors) {
  ports.reserve(tensors.size());
  for (const std::size_t tensor : tensors) {
    const DeviceRef device = executor.device_of(tensor);
    ports.push_back({on_device(graph.tensors[tensor], *device), device});
    descs.push_back(&ports.back().declared);
  }
}

const std::vector<TensorBuffer*>& Ports::Side::list_buffers() {
  while (buffers.size() < ports.size()) {
    Port& port = ports[buffers.size()];
    if (!port.own) port.take(port.placement_for(port.declared));
    buffers.push_back(port.own.get());
  }
  return buffers;
}

Ports::Ports(const Graph& graph, const Executor& executor)
    : graph_(graph),
      inputs_(graph, executor, graph.inputs),
      outputs_(graph, executor, graph.outputs) {}

void Ports::check_count(bool of_inputs, std::size_t count) const {
  const std::vector<const TensorDesc*>& descs = (of_inputs ? inputs_ : outputs_).descs;
  if (count == descs.size()) return;
  fail(ErrorCode::invalid_argument, "expected ", descs.size(), of_inputs ? " inputs" : " outputs",
       ", not ", count, ": ", describe_all(descs));
}

std::vector<TensorDesc> Ports::describe_outputs(const std::vector<TensorDesc>& inputs) const {
  check_count(true, inputs.size());
  std::vector<TensorDesc> dense;
  dense.reserve(inputs.size());
  for (const TensorDesc& input : inputs) {
    dense.push_back(fit_input(input, *inputs_.descs[dense.size()]).with_strides({}));
  }
  std::vector<TensorDesc> outputs = graph_.describe_outputs(dense);
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    outputs[i] = on_device(outputs[i], *outputs_.ports[i].device);
  }
  return outputs;
}

const std::vector<TensorBuffer*>& Ports::own_inputs() {
  for (const Port& port : inputs_.ports) {
    if (port.own || !port.declared.is_dynamic()) continue;
    fail(ErrorCode::invalid_argument, "the input ", port.declared.to_string(),
         " is dynamic; call set_input_shape first");
  }
  return inputs_.list_buffers();
}

const std::vector<TensorBuffer*>& Ports::own_outputs() { return outputs_.list_buffers(); }

void Ports::set_input_shape(const std::string& name, const std::vector<std::int64_t>& shape) {
  const auto input = std::ranges::find(inputs_.ports, name,
                                       [](const Port& port) { return port.declared.get_name(); });
  if (input == inputs_.ports.end()) {
    fail(ErrorCode::invalid_argument, "there is no input ", quote(name),
         "; the inputs are: ", describe_all(inputs_.descs));
  }
  const TensorDesc& declared = input->declared;
  const TensorDesc desc = fit_input(
      TensorDesc(name, shape, declared.get_dtype()).with_format(declared.get_format()), declared);
  require_static(desc);

  std::vector<TensorDesc> inputs;
  inputs.reserve(inputs_.ports.size());
  for (const Port& port : inputs_.ports) {
    inputs.push_back(&port == &*input ? desc : port.own ? *port.own->get_tensor() : port.declared);
  }
  std::vector<TensorDesc> outputs;
  try {
    outputs = describe_outputs(inputs);
  } catch (const Error& error) {
    // Inputs that must agree are set one by one. A job refuses them if they still do not.
    if (inputs.size() == 1 || error.code() != ErrorCode::invalid_argument) throw;
  }

  std::vector<std::pair<Port*, Placement>> changes{{&*input, input->placement_for(desc)}};
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    changes.emplace_back(&outputs_.ports[i], outputs_.ports[i].placement_for(outputs[i]));
  }
  for (auto& [port, placement] : changes) port->take(std::move(placement));
}

std::optional<Placement> Ports::room_for(std::size_t output, const TensorDesc& result) const {
  const Port& port = outputs_.ports[output];
  const TensorDesc& now = *port.own->get_tensor();
  if (port.declared.is_dynamic() ? now == result : holds_result(now, result, port.declared)) {
    return std::nullopt;
  }
  return port.placement_for(result);
}

}  // namespace tbuf::detail
