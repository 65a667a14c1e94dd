#include "core/runner/io_binding.h"

#include <algorithm>

#include "core/base/text.h"
#include "core/buffer/buffer_state.h"
#include "core/runner/buffer_fit.h"

namespace tbuf::detail {
namespace {

bool is_within_batch(const TensorDesc& given, const TensorDesc& declared) {
  return batch_of(declared) == -1 || batch_of(given) <= batch_of(declared);
}

/// Returns `given` as the ops see it, or throws. It may have fewer batch items than declared.
TensorDesc checked_input(const TensorDesc& given, const TensorDesc& declared) {
  // Scales along the batch go with their items.
  const bool has_fewer_scales = declared.get_quantization().axis() == 0 && batch_of(given) >= 0 &&
                                batch_of(given) < batch_of(declared);
  std::optional<TensorDesc> fewer;
  const TensorDesc& model =
      has_fewer_scales ? fewer.emplace(slice_batch(declared, 0, batch_of(given))) : declared;
  if (!is_alike(given, model) || !is_within_batch(given, model))
    refuse_buffer("input", given, declared);
  return labelled_like(given, model);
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

/// Whether each piece of the one begins at the same byte as the other's.
bool begin_together(const Placement& a, const Placement& b) {
  return std::ranges::equal(a.pieces, b.pieces, [](const Piece& first, const Piece& second) {
    if (first.memory == second.memory) return first.offset == second.offset;
    bool is_same = false;
    first.memory->for_each_address([&](const AddressSpaceId& space, std::uint64_t base) {
      second.memory->for_each_address([&](const AddressSpaceId& other, std::uint64_t other_base) {
        is_same |= space == other && base + first.offset == other_base + second.offset;
      });
    });
    return is_same;
  });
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
      side.entries.push_back({on_device(graph.tensors[index], device), device, tensor,
                              graph.traits[index], tensor.own_buffer()});
      bound_.placements.push_back({side.entries.back().declared, {}});
    }
    for (const Entry& entry : side.entries) side.descs.push_back(&entry.declared);
  };
  add(inputs_, graph.inputs);
  add(optional_, graph.optional_inputs);
  add(outputs_, graph.outputs);
  bound_.plans.resize(graph.outputs.size());
  for (Entry& input : inputs_.entries) inputs_by_name_.emplace(input.declared.get_name(), &input);
}

void IoBinding::Side::require_count(std::size_t count, std::size_t more) const {
  if (count >= descs.size() && count <= descs.size() + more) return;
  fail(ErrorCode::invalid_argument, "expected ", descs.size(), " ", role, ", not ", count, ": ",
       describe_all(descs));
}

const IoBinding::Entry* IoBinding::Side::find(std::string_view name) const {
  const auto found = std::ranges::find_if(
      entries, [&](const Entry& entry) { return entry.declared.get_name() == name; });
  return found != entries.end() ? &*found : nullptr;
}

const IoBinding::Entry& IoBinding::entry_at(std::size_t index) const {
  if (index < inputs_.entries.size()) return inputs_.entries[index];
  if (index < bound_.input_count()) return optional_.entries[index - inputs_.entries.size()];
  return outputs_.entries[index - bound_.input_count()];
}

TensorDesc IoBinding::Entry::checked_as_input(const TensorDesc& given) const {
  if (!traits.is_estimate || given.get_shape().empty() ||
      given.get_dtype() != declared.get_dtype()) {
    return checked_input(given, declared);
  }
  return checked_input(given, declared.with_shape(given.get_shape()));
}

std::vector<TensorDesc> IoBinding::ask_ops(const std::vector<TensorDesc>& inputs) const {
  std::vector<TensorDesc> dense;
  dense.reserve(inputs.size());
  for (const TensorDesc& input : inputs) {
    const Entry* entry = dense.size() < inputs_.entries.size() ? &inputs_.entries[dense.size()]
                                                               : optional_.find(input.get_name());
    if (entry == nullptr) {
      fail(ErrorCode::invalid_argument, "there is no optional input ", quote(input.get_name()),
           "; those are: ", describe_all(optional_.descs));
    }
    dense.push_back(entry->checked_as_input(input).with_strides({}));
  }
  return graph_.describe_outputs(dense);
}

std::vector<TensorDesc> IoBinding::describe_outputs(const std::vector<TensorDesc>& inputs) const {
  inputs_.require_count(inputs.size(), optional_.entries.size());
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
  return tensor.slot() ? tensor.slot().room_for(sized) : own.room_for(sized, device);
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
  const TensorDesc desc = input.checked_as_input(
      TensorDesc(name, shape, declared.get_dtype()).with_format(declared.get_format()));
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

// ---- Outputs that lie on inputs ----

void IoBinding::allow_in_place(const std::string& output, const std::string& input) {
  const Entry* written = outputs_.find(output);
  if (written == nullptr) {
    fail(ErrorCode::invalid_argument, "there is no output ", quote(output),
         "; the outputs are: ", describe_all(outputs_.descs));
  }
  std::size_t partner = 0;
  while (partner < bound_.input_count() && entry_at(partner).tensor.name() != input) ++partner;
  if (partner == bound_.input_count()) {
    fail(ErrorCode::invalid_argument, "there is no input ", quote(input),
         "; the inputs are: ", describe_all(inputs_.descs));
  }
  if (const auto reader = entry_at(partner).traits.last_reader; reader > written->traits.maker) {
    fail(ErrorCode::invalid_argument, "the output ", quote(output), " cannot lie on ", quote(input),
         ", which the later step ", *reader + 1, " reads");
  }
  bound_.plans[written - outputs_.entries.data()].partner = partner;
}

// ---- One job ----

std::unique_ptr<IoBinding, IoBinding::Unbind> IoBinding::bind(
    const std::vector<TensorBuffer*>& inputs, const std::vector<TensorBuffer*>& outputs,
    Call call) {
  const auto at = [](const std::vector<TensorBuffer*>& buffers, std::size_t index) {
    return index < buffers.size() ? buffers[index] : nullptr;
  };
  inputs_.require_count(inputs.size(), optional_.entries.size());
  if (call != Call::evaluate || outputs.size() > outputs_.entries.size()) {
    outputs_.require_count(outputs.size());
  }
  if (is_bound_) fail(ErrorCode::invalid_argument, "an op cannot run its own runner; use a clone");
  end_shape_round();
  std::unique_ptr<IoBinding, Unbind> bound(this);
  is_bound_ = true;
  std::size_t next = 0;
  for (Side* side : {&inputs_, &optional_}) {
    for (Entry& input : side->entries) {
      bind_input(input, at(inputs, next), bound_.placements[next]);
      ++next;
    }
  }
  // The ops have their say on the inputs now, unless the job is about to ask them anyway.
  if (call != Call::evaluate) describe_results();
  for (std::size_t i = 0; i < bound_.plans.size(); ++i) {
    OutputPlan& plan = bound_.plans[i];
    TensorBuffer* buffer = at(outputs, i);
    if (buffer == nullptr && call == Call::evaluate && plan.partner) {
      buffer = at(inputs, *plan.partner);
    }
    bind_output(i, buffer, call);
    plan.is_in_place = plan.partner && !bound_.output(i).pieces.empty() &&
                       begin_together(bound_.output(i), bound_.placements[*plan.partner]);
  }
  if (const auto pair = overlap_search_.find(bound_)) {
    fail(ErrorCode::invalid_argument, "the output ", quote(entry_at(pair->first).tensor.name()),
         " overlaps ", quote(entry_at(pair->second).tensor.name()),
         "; give it memory of its own or, if its op can work in place, allow that");
  }
  for (Entry& output : outputs_.entries) {
    if (output.new_room) output.own.move_to(std::move(*output.new_room));
  }
  return bound;
}

void IoBinding::Unbind::operator()(IoBinding* binding) const {
  binding->is_bound_ = false;
  for (Placement& buffer : binding->bound_.placements) buffer.pieces.clear();
  for (OutputPlan& plan : binding->bound_.plans) plan.result.reset();
  for (Entry& output : binding->outputs_.entries) output.new_room.reset();
}

void IoBinding::bind_input(Entry& input, TensorBuffer* buffer, Placement& bound) {
  if (buffer == nullptr && input.traits.is_optional) {
    if (input.last_checked) results_.reset();
    input.last_checked.reset();
    return;
  }
  const Placement& given = BufferState::use(buffer, "an input");
  if (input.last_checked != given.desc) {
    const TensorDesc desc = input.checked_as_input(given.desc);
    if (!input.last_checked || desc.get_shape() != bound.desc.get_shape()) results_.reset();
    bound.desc = desc;
    input.last_checked = given.desc;
  }
  bound.pieces = given.pieces;
  bound.shares_last_byte = given.shares_last_byte;
}

/// Returns what the bound inputs give.
const std::vector<TensorDesc>& IoBinding::describe_results() {
  if (results_) return *results_;
  std::vector<TensorDesc> inputs;
  inputs.reserve(inputs_.entries.size());
  for (std::size_t i = 0; i < bound_.input_count(); ++i) {
    const Placement& given = bound_.placements[i];
    if (!entry_at(i).traits.is_optional) {
      inputs.push_back(given.desc);
    } else if (!given.pieces.empty()) {
      inputs.push_back(given.desc.with_name(entry_at(i).tensor.name()));
    }
  }
  results_ = describe_outputs(inputs);
  for (Entry& output : outputs_.entries) {
    output.last_checked.reset();
    output.is_confirmed = false;
  }
  return *results_;
}

void IoBinding::bind_output(std::size_t index, TensorBuffer* buffer, Call call) {
  Entry& output = outputs_.entries[index];
  OutputPlan& plan = bound_.plans[index];
  if (buffer == nullptr && call == Call::evaluate) {
    plan.room = OutputPlan::Room::fresh;
    return;
  }
  if (buffer != nullptr && buffer == output.own.get()) return bind_own_output(index, call);

  const Placement& given = BufferState::use(buffer, "an output");
  given.require_writable();
  if (!output.traits.is_estimate && !describe_results()[index].is_dynamic()) {
    plan.room = OutputPlan::Room::checked;
    return bind_checked_output(index, given);
  }
  if (given.desc.get_dtype() != output.declared.get_dtype()) {
    refuse_buffer("output", given.desc, describe_results()[index]);
  }
  plan.room = OutputPlan::Room::unchecked;
  plan.items = call == Call::evaluate ? std::nullopt : std::optional(batch_of((*results_)[index]));
  output.last_checked.reset();
  bound_.output(index) = given;
}

void IoBinding::bind_own_output(std::size_t index, Call call) {
  Entry& output = outputs_.entries[index];
  OutputPlan& plan = bound_.plans[index];
  const TensorDesc& result = describe_results()[index];
  const auto is_unknown = [&] {
    return result.is_dynamic() || (output.traits.is_estimate && output.tensor.was_misdescribed());
  };
  // This waits for an earlier job that is still sizing the buffer, and so may learn from that.
  const Placement* now = is_unknown() ? nullptr : &BufferState::use(output.own.get());
  const auto leave_to_job = [&] {
    plan.room = OutputPlan::Room::own;
    output.last_checked.reset();
    bound_.output(index).desc = result;
  };
  if (now == nullptr || is_unknown()) return leave_to_job();

  // The next use of a buffer must wait for a queued job that may size it. So only the first such
  // job with these shapes may, and a program that repeats them can queue its work ahead.
  const bool may_be_sized =
      output.traits.is_estimate && (call != Call::execute_async || !output.is_confirmed);
  plan.room = may_be_sized ? OutputPlan::Room::own : OutputPlan::Room::checked;
  plan.may_be_retried = output.traits.is_estimate;
  now->require_writable();
  const TensorDesc& declared = output.declared;
  if (declared.is_dynamic() ? now->desc != result
                            : !filled_by(result, now->desc, is_within_batch(now->desc, declared))) {
    try {
      output.new_room = output.room_for(result);
    } catch (const Error& error) {
      if (!output.traits.is_estimate || error.code() != ErrorCode::out_of_memory) throw;
      return leave_to_job();
    }
  }
  bind_checked_output(index, output.new_room ? *output.new_room : *now);
}

/// Binds the part of a buffer that the described result fills.
void IoBinding::bind_checked_output(std::size_t index, const Placement& given) {
  Entry& output = outputs_.entries[index];
  Placement& bound = bound_.output(index);
  if (output.last_checked != given.desc) {
    const TensorDesc& result = (*results_)[index];
    const std::optional<TensorDesc> part =
        filled_by(result, given.desc, is_within_batch(given.desc, output.declared));
    if (!part) refuse_buffer("output", given.desc, result);
    bound.desc = labelled_like(*part, result);
    output.last_checked = given.desc;
  }
  take_first_items(given, bound);
}

void IoBinding::note_queued(const WorkRef& job) {
  for (std::size_t i = 0; i < outputs_.entries.size(); ++i) {
    if (bound_.plans[i].room != OutputPlan::Room::own) continue;
    outputs_.entries[i].own.expect_move_by(job);
    outputs_.entries[i].is_confirmed = true;
  }
}

}  // namespace tbuf::detail
