#include "ops/onnxruntime/model_caller.h"

#include <utility>

namespace tbuf::onnxruntime {
namespace {

using plugin::Argument;
using plugin::Call;
using plugin::concat;
using plugin::fail;

std::span<const std::int64_t> sizes_of(const Argument& argument) {
  return {argument.tensor().shape, argument.tensor().rank};
}

bool has_memory(const Argument& output) {
  return !output.is_unread() && std::ranges::count(sizes_of(output), -1) == 0;
}

bool lies_on_an_input(const Call& call, const Argument& output) {
  if (!has_memory(output) || output.size() == 0) return false;
  for (std::size_t i = 0; i < call.input_count(); ++i) {
    if (call.input(i).location(0).address == output.location(0).address) return true;
  }
  return false;
}

/// Copies a result into an output, which first takes its shape.
void deliver(const Call& call, std::size_t index, std::span<const std::int64_t> shape,
             std::uint64_t from, const Session& session) {
  if (!std::ranges::equal(shape, sizes_of(call.output(index)))) call.reshape_output(index, shape);
  const Argument output = call.output(index);
  if (output.size() == 0 || output.location(0).address == from) return;
  session.copy(output.location(0).address, from, output.size());
  call.count_copy(index, output.size());
}

std::string describe_request(const Call& call) {
  constexpr std::size_t most_shown = 4;
  std::string text;
  for (std::size_t i = 0; i < std::min(call.input_count(), most_shown); ++i) {
    const tbuf_tensor& input = call.input(i).tensor();
    text += concat(i == 0 ? "'" : ", '", input.name, "' ", to_string(input));
  }
  return call.input_count() > most_shown ? text + ", ..." : text;
}

/// ONNX Runtime has one code for most failures, whether the request or the hardware is at fault.
[[noreturn]] void fail_run(const Call& call, const OrtStatus& status, const Session& session,
                           std::string_view note = "") {
  std::string_view message = api().GetErrorMessage(&status);
  message = message.substr(0, message.find_last_not_of(" \n") + 1);
  const OrtErrorCode code = api().GetErrorCode(&status);
  for (const char* sign : {"Failed to allocate memory", "bad_alloc", "out of memory"}) {
    if (message.find(sign) == message.npos) continue;
    fail(ErrorCode::out_of_memory, "the model ran out of memory", note, ": ", message);
  }
  if (code == ORT_EP_FAIL || code == ORT_ENGINE_ERROR || session.blames_device(message)) {
    fail(ErrorCode::device, "the device failed while it ran the model: ", message);
  }
  // Programs rely on `device` for the rest, so only the message tells the two apart.
  fail(code == ORT_NOT_IMPLEMENTED    ? ErrorCode::unsupported
       : code == ORT_INVALID_ARGUMENT ? ErrorCode::invalid_argument
                                      : ErrorCode::device,
       "the model rejected its inputs (", describe_request(call), ")", note, ": ", message);
}

}  // namespace

OrtValue* ModelCaller::View::of(const Argument& argument, const Port& port,
                                const Session& session) {
  const std::span<const std::int64_t> shape = sizes_of(argument);
  const std::uint64_t address = argument.location(0).address;
  if (port_ == &port && address_ == address && std::ranges::equal(shape, shape_)) {
    return value_.get();
  }
  value_ =
      make<OrtValue>(api().CreateTensorWithDataAsOrtValue, session.memory(), argument.item<void>(0),
                     argument.size(), shape.data(), shape.size(), port.type);
  port_ = &port;
  address_ = address;
  shape_.assign(shape.begin(), shape.end());
  return value_.get();
}

/// ONNX Runtime hands back an output that is one of its inputs, and writes nothing.
bool ModelCaller::pass_input_through(const Call& call, std::size_t index, const Session& session) {
  const Port& port = model_.outputs()[index];
  for (std::size_t i = 0; port.is_also_input && i < call.input_count(); ++i) {
    if (port.name != feeds_.names[i]) continue;
    deliver(call, index, sizes_of(call.input(i)), call.input(i).location(0).address, session);
    return true;
  }
  return false;
}

Owned<OrtStatus> ModelCaller::fetch(const Call& call, const Session& session) {
  fetched_.clear();
  for (const Fetch& each : fetches_) {
    const Port& port = model_.outputs()[each.index];
    View& view = outputs_[each.index].view;
    fetched_.add(port.name,
                 each.is_bound ? view.of(call.output(each.index), port, session) : nullptr);
  }
  Owned<OrtStatus> status = session.run(feeds_, fetched_);
  for (std::size_t i = 0; !status && i < fetches_.size(); ++i) {
    if (!fetches_[i].is_bound) fetches_[i].result.reset(fetched_.values[i]);
  }
  return status;
}

void ModelCaller::receive(const Call& call, const Fetch& fetched, const Session& session) {
  OrtValue* const result = fetched.result.get();
  if (result == nullptr || ask<int>(api().HasValue, result) == 0) {
    fail(ErrorCode::unsupported, "the model gave no value for its optional output '",
         model_.outputs()[fetched.index].name,
         "'; choose the outputs when you make the runner, and leave that one out");
  }
  const std::vector<std::int64_t> shape =
      shape_of(make<OrtTensorTypeAndShapeInfo>(api().GetTensorTypeAndShape, result).get());
  if (const Argument expected = call.output(fetched.index); has_memory(expected)) {
    outputs_[fetched.index].is_doubted = !std::ranges::equal(shape, sizes_of(expected));
  }
  const auto from = reinterpret_cast<std::uint64_t>(ask<void*>(api().GetTensorMutableData, result));
  deliver(call, fetched.index, shape, from, session);
}

/// A second run could apply a change twice. So this job fails, and the next binds fewer outputs.
void ModelCaller::fail_in_place(const Call& call, Owned<OrtStatus> status, const Session& session) {
  for (const Fetch& each : fetches_) outputs_[each.index].is_doubted = true;
  fail_run(call, *status, session, " or an output's shape, and what lay in place may have changed");
}

void ModelCaller::run(const Call& call, const Session& session) {
  if (inputs_.size() < call.input_count()) inputs_.resize(call.input_count());
  feeds_.clear();
  for (std::size_t i = 0; i < call.input_count(); ++i) {
    const Port& port = model_.input_port(i, call.input(i).tensor());
    feeds_.add(port.name, inputs_[i].of(call.input(i), port, session));
  }

  fetches_.clear();
  for (std::size_t i = 0; i < call.output_count(); ++i) {
    const Argument output = call.output(i);
    if (output.is_unread() || pass_input_through(call, i, session)) continue;
    const bool is_trusted = !outputs_[i].is_doubted || lies_on_an_input(call, output);
    // ONNX Runtime would copy an input's default into any buffer of its size, whatever the shape.
    const Port& port = model_.outputs()[i];
    fetches_.push_back(
        {i, has_memory(output) && is_trusted && !port.may_be_none && !port.is_also_input});
  }
  if (fetches_.empty()) return;

  Owned<OrtStatus> status = fetch(call, session);
  if (status && std::ranges::any_of(fetches_, &Fetch::is_bound)) {
    for (Fetch& each : fetches_) {
      if (std::exchange(each.is_bound, false) && lies_on_an_input(call, call.output(each.index))) {
        fail_in_place(call, std::move(status), session);
      }
    }
    status = fetch(call, session);
  }
  if (status) fail_run(call, *status, session);
  for (Fetch& each : fetches_) {
    if (!each.is_bound) receive(call, each, session);
    each.result.reset();
  }
}

}  // namespace tbuf::onnxruntime
