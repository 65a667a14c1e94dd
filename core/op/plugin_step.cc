#include "core/op/plugin_step.h"

#include "core/base/text.h"
#include "core/plugin/backend_registry.h"

namespace tbuf::detail {

PluginStep::PluginStep(std::unique_ptr<tbuf_context> context, std::unique_ptr<OpInstance> clone,
                       const DeviceRef& device, const Slots& slots)
    : reach_(Reach::of(clone->creator(), device)),
      context_(std::move(context)),
      clone_(std::move(clone)),
      input_count_(slots.inputs.size()) {
  const auto add = [&](Slot* slot, std::uint32_t intent) {
    pointers_.push_back(
        arguments_.emplace_back(*slot, intent, reach_, home_of(arguments_.size())).abi());
  };
  for (Slot* slot : slots.inputs) add(slot, TBUF_SPAN_READ);
  for (Slot* slot : slots.outputs) add(slot, TBUF_SPAN_WRITE);
}

Home PluginStep::home_of(std::size_t argument) {
  const char* uri = nullptr;
  clone_->call<&tbuf_op_creator::place_argument>(argument, &uri);
  DeviceRef device = uri != nullptr ? open_device(uri) : reach_.device;
  if (!device->shares_addresses_with(*reach_.device)) {
    fail(ErrorCode::invalid_argument, "op ", quote(clone_->creator().name),
         " wants an argument on ", device->uri(), ", which is not part of ", reach_.device->uri());
  }
  return {std::move(device), reach_.kind()};
}

bool PluginStep::shapes_changed() const {
  for (std::size_t i = 0; i < input_count_; ++i) {
    const TensorDesc& given = arguments_[i].slot().placement().desc;
    if (given.get_shape() != inputs_.descs()[i].get_shape()) return true;
  }
  return false;
}

void PluginStep::prepare() {
  workspace_desc_.reset();
  std::vector<TensorDesc> inputs;
  for (std::size_t i = 0; i < input_count_; ++i) {
    const Slot& slot = arguments_[i].slot();
    inputs.push_back(slot.placement().desc.with_strides({}).with_name(slot.name()));
  }
  inputs_ = AbiTensors(std::move(inputs));

  std::vector<TensorDesc> outputs = clone_->describe_outputs(inputs_);
  if (input_count_ + outputs.size() != arguments_.size()) {
    fail(ErrorCode::invalid_argument, "op ", quote(clone_->creator().name), " now gives ",
         outputs.size(), " outputs, after describing ", arguments_.size() - input_count_);
  }
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    outputs[i] = outputs[i].with_name(arguments_[input_count_ + i].slot().name());
  }
  outputs_ = AbiTensors(std::move(outputs));

  const tbuf_signature signature{sizeof signature, inputs_.size(), inputs_.data(), outputs_.size(),
                                 outputs_.data()};
  std::uint64_t size = 0;
  clone_->call<&tbuf_op_creator::workspace_size>(&signature, &size);
  const TensorDesc workspace(concat("workspace of ", clone_->creator().name),
                             {static_cast<std::int64_t>(std::min<std::uint64_t>(size, INT64_MAX))},
                             DType::uint8);
  clone_->call<&tbuf_op_creator::on_shape_change>(&signature);
  workspace_desc_ = workspace;
}

void PluginStep::allocate_output(std::size_t index, const std::int64_t* shape) {
  if (index >= outputs_.size() || arguments_[input_count_ + index].is_placed()) {
    fail(ErrorCode::invalid_argument, "there is no output ", index, " that still needs a shape");
  }
  const TensorDesc& described = outputs_.descs()[index];
  const std::vector<std::int64_t> sizes(shape, shape + described.get_shape().size());
  const auto suits = [](auto size, auto wanted) {
    return size >= 0 && (size == wanted || wanted < 0);
  };
  if (!std::ranges::equal(sizes, described.get_shape(), suits)) {
    fail(ErrorCode::invalid_argument, described.to_string(), " cannot take the shape ",
         bracketed(sizes));
  }
  Argument& output = arguments_[input_count_ + index];
  output.describe(described.with_shape(sizes));
  try {
    output.place(*running_);
    output.locate(*running_);
  } catch (...) {
    output.describe(described);
    throw;
  }
}

tbuf_call PluginStep::make_call() {
  const auto allocate = [](const tbuf_call* call, std::size_t index, const std::int64_t* shape,
                           tbuf_error* error) {
    return plugin::guard(
        error, [&] { static_cast<PluginStep*>(call->runner)->allocate_output(index, shape); });
  };
  const bool is_queued = reach_.mode == Reach::Mode::native && running_->stream;
  return {.struct_size = sizeof(tbuf_call),
          .input_count = input_count_,
          .inputs = pointers_.data(),
          .output_count = outputs_.size(),
          .outputs = pointers_.data() + input_count_,
          .workspace_size = workspace_desc_->get_data_size(),
          .stream = is_queued ? running_->stream->vendor_handle() : 0,
          .allocate_output = allocate,
          .runner = this};
}

void PluginStep::run(const ExecutionContext& context) {
  running_ = &context;
  if (!workspace_desc_ || shapes_changed()) {
    context.drain();  // The clone may replace what its earlier launches still use.
    prepare();
  }
  for (std::size_t i = 0; i < arguments_.size(); ++i) {
    const TensorDesc& desc =
        i < input_count_ ? inputs_.descs()[i] : outputs_.descs()[i - input_count_];
    arguments_[i].describe(desc);
    if (!desc.is_dynamic()) arguments_[i].place(context);
  }
  if (reach_.mode != Reach::Mode::native) context.drain();
  for (Argument& argument : arguments_) {
    if (argument.is_placed()) argument.locate(context);
  }

  tbuf_call call = make_call();
  if (call.workspace_size > 0) {
    const Placement& space =
        workspace_.hold(*workspace_desc_, {reach_.device, reach_.kind()}, context);
    call.workspace = reach_.locate(space.piece_span(0).with(TBUF_SPAN_WRITE), context);
  }
  clone_->call<&tbuf_op_creator::enqueue>(&call);

  for (Argument& argument : arguments_) {
    if (!argument.is_placed()) {
      fail(ErrorCode::device, "op ", quote(clone_->creator().name),
           " did not call allocate_output ", "for ", quote(argument.slot().name()));
    }
    argument.finish(context);
  }
}

}  // namespace tbuf::detail
