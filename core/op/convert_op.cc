// The built-in op: a converting copy, which takes its tensors wherever they lie.
#include "core/base/failure_context.h"
#include "core/copy/copy_router.h"
#include "core/op/desc_fields.h"
#include "core/op/field_table.h"
#include "core/op/op_state.h"
#include "core/plugin/op_registry.h"

namespace tbuf::detail {
namespace {

std::string context() { return "op " + quote(convert_op_name); }

/// The same tensor with its dimensions in another order, and linear.
TensorDesc permuted(const TensorDesc& input, std::string_view layout) {
  const TensorDesc linear = input.with_format(Format::linear);
  const std::string& from = input.get_layout();
  if (from.empty()) {
    fail(ErrorCode::invalid_argument, "to change the layout of ", input.to_string(),
         ", declare the one that it has");
  }
  const std::string to = linear.with_layout(layout).get_layout();
  if (!std::ranges::is_permutation(from, to)) {
    fail(ErrorCode::invalid_argument, "layout ", quote(to), " does not have the letters of ",
         input.to_string());
  }
  std::vector<std::int64_t> shape;
  for (const char label : to) shape.push_back(input.get_shape()[from.find(label)]);
  Quantization quantization = input.get_quantization();
  if (const std::optional<int> axis = quantization.axis()) {
    quantization = Quantization::affine(quantization.scales(), quantization.zero_points(),
                                        static_cast<int>(to.find(from[*axis])));
  }
  return TensorDesc(input.get_name(), shape, input.get_dtype())
      .with_layout(to)
      .with_quantization(quantization);
}

class ConvertOp final : public OpState {
 public:
  explicit ConvertOp(Fields given) : OpState(convert_op_name, "1"), fields_(std::move(given)) {
    const FieldTable table(fields_);
    const plugin::FieldReader fields = table.reader();
    fields.allow_only({"dtype", "layout", "format", "mean", "stddev", "reverse_channels",
                       "fix_point", "scale", "zero_point", "axis"});
    if (fields.has("dtype")) dtype_ = parse_dtype(fields.text("dtype"));
    if (fields.has("layout")) layout_ = fields.text("layout");
    if (fields.has("format")) format_ = parse_format(fields.text("format"));
    quantization_ = quantization_in(fields);
    options_ = {numbers_in<float>(fields, "mean"), numbers_in<float>(fields, "stddev"),
                integer_in(fields, "reverse_channels").value_or(0) != 0};
  }

  const CopyOptions& options() const { return options_; }
  Fields fields() const override { return fields_; }

  TensorDesc describe(const TensorDesc& input) const {
    TensorDesc output =
        (layout_ ? permuted(input, *layout_) : input).with_strides({}).with_name("");
    if (dtype_) output = output.with_dtype(*dtype_);
    if (quantization_) output = output.with_quantization(quantization_);
    return format_ ? output.with_format(*format_) : output;
  }

  std::vector<TensorDesc> describe_outputs(const std::vector<TensorDesc>& inputs) const override {
    return with_context(
        [&] {
          if (inputs.size() != 1) {
            fail(ErrorCode::invalid_argument, "it takes 1 input, not ", inputs.size());
          }
          const TensorDesc output = describe(inputs[0]);
          if (!output.is_dynamic()) convert::Plan(inputs[0], output, options_).steps();
          return std::vector{output};
        },
        context);
  }

  std::unique_ptr<StepExecutor> attach(const DeviceRef& device, std::int32_t tactic,
                                       StepExecutor::Slots slots) const override;

 private:
  Fields fields_;
  std::optional<DType> dtype_;
  std::optional<std::string> layout_;
  std::optional<Format> format_;
  Quantization quantization_;
  CopyOptions options_;
};

class ConvertStep final : public StepExecutor {
 public:
  ConvertStep(const ConvertOp& op, Slot& from, Slot& to) : op_(op), from_(from), to_(to) {}

  void run(const ExecutionContext& context) override {
    const Placement& from = from_.placement();
    if (!output_ || input_shape_ != from.desc.get_shape()) {
      output_.reset();
      input_shape_ = from.desc.get_shape();
      output_ = op_.describe(from.desc).with_name(to_.name());
    }
    const Placement& to = to_.provide(*output_, context);
    const std::uint64_t before = DeviceState::bytes_staged_by_this_thread();
    copy_tensor(convert::Plan(from.desc, to.desc, op_.options()), from, to, op_.options(), context);
    if (const std::uint64_t staged = DeviceState::bytes_staged_by_this_thread() - before) {
      const bool same_device =
          from.memory().device()->shares_addresses_with(*to.memory().device()) &&
          from.memory().is_on_device() == to.memory().is_on_device();
      (from_.is_callers() || !to_.is_callers() ? from_ : to_)
          .count_staged(staged, same_device ? Staging::no_kernels : Staging::foreign);
    }
  }

 private:
  const ConvertOp& op_;
  Slot& from_;
  Slot& to_;
  std::vector<std::int64_t> input_shape_;
  std::optional<TensorDesc> output_;
};

std::unique_ptr<StepExecutor> ConvertOp::attach(const DeviceRef&, std::int32_t tactic,
                                                StepExecutor::Slots slots) const {
  if (tactic != 0) refuse_tactic(name, tactic);
  return std::make_unique<ConvertStep>(*this, *slots.inputs[0], *slots.outputs[0]);
}

}  // namespace

std::shared_ptr<OpState> make_convert_op(const Fields& fields, const std::string& version) {
  if (version != "1") {
    fail(ErrorCode::unavailable, context(), " has only version 1, not ", quote(version));
  }
  return with_context([&] { return std::make_shared<ConvertOp>(fields); }, context);
}

}  // namespace tbuf::detail
