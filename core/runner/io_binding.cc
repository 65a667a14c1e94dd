#include "core/runner/io_binding.h"

#include <algorithm>

#include "core/base/text.h"
#include "core/buffer/buffer_state.h"

namespace tbuf::detail {
namespace {

std::int64_t batch_of(const TensorDesc& desc) {
  return desc.get_shape().empty() ? 1 : desc.get_shape()[0];
}

bool is_within_batch(const TensorDesc& given, const TensorDesc& declared) {
  return batch_of(declared) == -1 || batch_of(given) <= batch_of(declared);
}

/// Compares all but the batch. A layout or a quantisation that one side leaves unsaid agrees.
bool is_alike(const TensorDesc& given, const TensorDesc& wanted) {
  const auto agree = [](const auto& a, const auto& b) {
    const std::remove_cvref_t<decltype(a)> unsaid{};
    return a == b || a == unsaid || b == unsaid;
  };
  const std::vector<std::int64_t>& shape = given.get_shape();
  if (shape.size() != wanted.get_shape().size()) return false;
  for (std::size_t axis = 1; axis < shape.size(); ++axis) {
    if (wanted.get_shape()[axis] != shape[axis] && wanted.get_shape()[axis] != -1) return false;
  }
  return given.get_dtype() == wanted.get_dtype() && given.get_format() == wanted.get_format() &&
         agree(given.get_layout(), wanted.get_layout()) &&
         agree(given.get_quantization(), wanted.get_quantization());
}

/// Ops see the runner's labels, whatever a buffer says or leaves unsaid.
TensorDesc labelled_like(const TensorDesc& given, const TensorDesc& model) {
  return given.with_layout(model.get_layout()).with_quantization(model.get_quantization());
}

[[noreturn]] void refuse_buffer(const char* role, const TensorDesc& given,
                                const TensorDesc& wanted) {
  fail(ErrorCode::invalid_argument, "expected the ", role, " ", wanted.to_string(), ", not ",
       given.to_string());
}

/// Returns `given` as the ops see it, or throws. It may have fewer batch items than declared.
TensorDesc checked_input(const TensorDesc& given, const TensorDesc& declared) {
  // Scales along the batch go with their items.
  const bool has_fewer_scales = declared.get_quantization().axis() == 0 && batch_of(given) >= 0 &&
                                batch_of(given) < batch_of(declared);
  const TensorDesc& model = has_fewer_scales ? slice_batch(declared, 0, batch_of(given)) : declared;
  if (!is_alike(given, model) || !is_within_batch(given, model))
    refuse_buffer("input", given, declared);
  return labelled_like(given, model);
}

/// The part of a buffer that a job's result fills, or nothing if the buffer cannot hold it.
std::optional<TensorDesc> filled_by(const TensorDesc& result, const TensorDesc& given,
                                    const TensorDesc& declared) {
  const bool has_more_items =
      batch_of(given) > batch_of(result) && is_within_batch(given, declared);
  const TensorDesc& part = has_more_items ? slice_batch(given, 0, batch_of(result)) : given;
  if (batch_of(part) != batch_of(result) || !is_alike(part, result)) return std::nullopt;
  return part;
}

TensorDesc on_device(const TensorDesc& desc, const DeviceRef& device) {
  return desc.with_attr("device", device->uri());
}

std::string describe_all(const std::vector<const TensorDesc*>& descs) {
  std::vector<std::string> texts;
  texts.reserve(descs.size());
  for (const TensorDesc* desc : descs) texts.push_back(desc->to_string());
  return texts.empty() ? "none" : join(texts, "; ");
}

/// A program sets each dynamic input. If there is none, it may give each input a smaller batch.
ShapeRound shape_round_for(const Graph& graph) {
  const std::size_t dynamic = std::ranges::count_if(
      graph.inputs, [&](std::size_t index) { return graph.tensors[index].is_dynamic(); });
  return ShapeRound(dynamic > 0 ? dynamic : graph.inputs.size());
}

}  // namespace

IoBinding::IoBinding(const Graph& graph, Executor& executor, std::function<void()> catch_up)
    : graph_(graph), shape_round_(shape_round_for(graph)), catch_up_(std::move(catch_up)) {
  const auto add = [&](Side& side, const std::vector<std::size_t>& tensors) {
    for (const std::size_t index : tensors) {
      StepTensor& tensor = executor.tensor(index);
      const DeviceRef device = tensor.home().device;
      side.entries.push_back(
          {on_device(graph.tensors[index], device), device, tensor.own_buffer(), tensor.slot()});
      bound_.push_back({side.entries.back().declared, {}});
    }
    for (const Entry& entry : side.entries) side.descs.push_back(&entry.declared);
  };
  add(inputs_, graph.inputs);
  add(outputs_, graph.outputs);
  for (Entry& input : inputs_.entries) inputs_by_name_.emplace(input.declared.get_name(), &input);
}

void IoBinding::Side::require_count(std::size_t count) const {
  if (count == descs.size()) return;
  fail(ErrorCode::invalid_argument, "expected ", descs.size(), " ", role, ", not ", count, ": ",
       describe_all(descs));
}

std::vector<TensorDesc> IoBinding::ask_ops(const std::vector<TensorDesc>& inputs) const {
  std::vector<TensorDesc> dense;
  dense.reserve(inputs.size());
  for (const TensorDesc& input : inputs) {
    dense.push_back(checked_input(input, *inputs_.descs[dense.size()]).with_strides({}));
  }
  return graph_.describe_outputs(dense);
}

std::vector<TensorDesc> IoBinding::describe_outputs(const std::vector<TensorDesc>& inputs) const {
  inputs_.require_count(inputs.size());
  std::vector<TensorDesc> outputs = ask_ops(inputs);
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    outputs[i] = on_device(outputs[i], outputs_.entries[i].device);
  }
  return outputs;
}

// ---- The runner's own buffers ----

/// A size that is not known yet is 0 until a job says more.
Placement IoBinding::Entry::room_for(const TensorDesc& desc) const {
  std::vector<std::int64_t> shape = desc.get_shape();
  std::ranges::replace(shape, -1, 0);
  const TensorDesc sized = on_device(desc.with_shape(std::move(shape)), device);
  return slot ? slot.room_for(sized) : own.room_for(sized, device);
}

const std::vector<TensorBuffer*>& IoBinding::Side::allocate_own_buffers() {
  while (own_buffers.size() < entries.size()) {
    const Entry& entry = entries[own_buffers.size()];
    if (entry.own.get() == nullptr) entry.own.move_to(entry.room_for(entry.declared));
    own_buffers.push_back(entry.own.get());
  }
  return own_buffers;
}

const std::vector<TensorBuffer*>& IoBinding::own_inputs() {
  for (const Entry& input : std::span(inputs_.entries).subspan(inputs_.own_buffers.size())) {
    if (input.own.get() != nullptr || !input.declared.is_dynamic()) continue;
    fail(ErrorCode::invalid_argument, "the input ", input.declared.to_string(),
         " is dynamic; call set_input_shape first");
  }
  return inputs_.allocate_own_buffers();
}

const std::vector<TensorBuffer*>& IoBinding::own_outputs() {
  end_shape_round();
  return outputs_.allocate_own_buffers();
}

void IoBinding::set_input_shape(const std::string& name, const std::vector<std::int64_t>& shape) {
  const auto found = inputs_by_name_.find(name);
  if (found == inputs_by_name_.end()) {
    fail(ErrorCode::invalid_argument, "there is no input ", quote(name),
         "; the inputs are: ", describe_all(inputs_.descs));
  }
  const Entry& input = *found->second;
  const TensorDesc& declared = input.declared;
  const TensorDesc desc = checked_input(
      TensorDesc(name, shape, declared.get_dtype()).with_format(declared.get_format()), declared);
  require_static(desc);

  Placement room = input.room_for(desc);
  if (shape_round_.asks_next()) resize_own_outputs(&input, &desc);
  input.own.move_to(std::move(room));
  const bool were_behind = shape_round_.outputs_are_behind();
  shape_round_.count_call();
  if (shape_round_.outputs_are_behind() && !were_behind) mark_outputs(true);
}

void IoBinding::mark_outputs(bool are_behind) {
  for (Entry& output : outputs_.entries)
    output.own.set_overdue_move(are_behind ? &catch_up_ : nullptr);
}

/// No job can be sizing an output that is behind, since binding a job ends the round.
void IoBinding::end_shape_round() {
  if (shape_round_.outputs_are_behind()) resize_own_outputs(nullptr, nullptr);
  shape_round_.end();
}

/// Resizes all of them or none, for the own inputs as they will be once `changed` is `desc`.
void IoBinding::resize_own_outputs(const Entry* changed, const TensorDesc* desc) {
  mark_outputs(false);
  std::vector<TensorDesc> inputs;
  inputs.reserve(inputs_.entries.size());
  for (const Entry& input : inputs_.entries) {
    const TensorBuffer* own = input.own.get();
    inputs.push_back(&input == changed ? *desc
                     : own != nullptr  ? *own->get_tensor()
                                       : input.declared);
  }
  std::vector<TensorDesc> outputs;
  try {
    outputs = ask_ops(inputs);
  } catch (const Error& error) {
    // Inputs that must agree are set one by one. A job refuses them if they still do not.
    if (inputs.size() == 1 || error.code() != ErrorCode::invalid_argument) throw;
  }
  std::vector<std::pair<ResizableBuffer*, Placement>> moves;
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const Entry& output = outputs_.entries[i];
    if (output.own.get() != nullptr && *output.own.get()->get_tensor() == outputs[i]) continue;
    moves.emplace_back(&output.own, output.room_for(outputs[i]));
  }
  for (auto& [own, room] : moves) own->move_to(std::move(room));
}

// ---- One job ----

std::unique_ptr<IoBinding, IoBinding::Unbind> IoBinding::bind(
    const std::vector<TensorBuffer*>& inputs, const std::vector<TensorBuffer*>& outputs) {
  inputs_.require_count(inputs.size());
  outputs_.require_count(outputs.size());
  end_shape_round();
  std::unique_ptr<IoBinding, Unbind> bound(this);
  for (std::size_t i = 0; i < inputs.size(); ++i)
    bind_input(inputs_.entries[i], inputs[i], bound_[i]);
  if (!results_) describe_results();
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    bind_output(outputs_.entries[i], outputs[i], (*results_)[i], bound_[inputs.size() + i]);
  }
  if (const auto pair = overlap_search_.find(bound_, inputs.size())) {
    fail(ErrorCode::invalid_argument, "the output ", quote(bound_[pair->first].name()),
         " overlaps ", quote(bound_[pair->second].name()), "; give it memory of its own");
  }
  for (Entry& output : outputs_.entries) {
    if (output.new_room) output.own.move_to(std::move(*output.new_room));
  }
  return bound;
}

void IoBinding::Unbind::operator()(IoBinding* binding) const {
  for (Placement& buffer : binding->bound_) buffer.pieces.clear();
  for (Entry& output : binding->outputs_.entries) output.new_room.reset();
}

void IoBinding::bind_input(Entry& input, TensorBuffer* buffer, Placement& bound) {
  const Placement& given = BufferState::use(buffer, "an input");
  if (input.last_checked != given.desc) {
    const TensorDesc desc = checked_input(given.desc, input.declared);
    if (desc.get_shape() != bound.desc.get_shape()) results_.reset();
    bound.desc = desc;
    input.last_checked = given.desc;
  }
  bound.pieces = given.pieces;
  bound.shares_last_byte = given.shares_last_byte;
}

void IoBinding::describe_results() {
  std::vector<TensorDesc> inputs;
  inputs.reserve(inputs_.entries.size());
  for (std::size_t i = 0; i < inputs_.entries.size(); ++i) inputs.push_back(bound_[i].desc);
  results_ = describe_outputs(inputs);
  for (Entry& output : outputs_.entries) output.last_checked.reset();
}

void IoBinding::bind_output(Entry& output, TensorBuffer* buffer, const TensorDesc& result,
                            Placement& bound) {
  const bool is_own = buffer != nullptr && buffer == output.own.get();
  if (result.is_dynamic()) {
    if (!is_own) {
      fail(ErrorCode::invalid_argument, "the size of the output ", result.to_string(),
           " depends on the data; pass the runner's own buffer, from get_outputs()");
    }
    bound.desc = result;
    return;
  }

  // This waits for an earlier job that is still sizing the buffer.
  const Placement& now = BufferState::use(buffer, "an output");
  now.require_writable();
  const TensorDesc& declared = output.declared;
  if (is_own &&
      (declared.is_dynamic() ? now.desc != result : !filled_by(result, now.desc, declared))) {
    output.new_room = output.room_for(result);
  }
  const Placement& given = output.new_room ? *output.new_room : now;
  if (output.last_checked != given.desc) {
    const std::optional<TensorDesc> part = filled_by(result, given.desc, declared);
    if (!part) refuse_buffer("output", given.desc, result);
    bound.desc = labelled_like(*part, result);
    output.last_checked = given.desc;
  }
  const std::size_t pieces =
      given.lies_apart() ? std::max<std::size_t>(bound.geometry().batch, 1) : 1;
  bound.pieces.assign(given.pieces.begin(), given.pieces.begin() + pieces);
  bound.shares_last_byte = given.shares_last_byte_with(bound.desc, bound.pieces[0]);
}

void IoBinding::note_queued(const WorkRef& job) {
  for (std::size_t i = 0; i < outputs_.entries.size(); ++i) {
    if ((*results_)[i].is_dynamic()) outputs_.entries[i].own.expect_move_by(job);
  }
}

}  // namespace tbuf::detail
