#include "core/op/convert_op.h"

#include <algorithm>

#include "core/base/failure_context.h"
#include "core/convert/plan/plan.h"
#include "core/op/desc_fields.h"
#include "core/op/field_table.h"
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

}  // namespace

std::shared_ptr<OpState> ConvertOp::create(const Fields& fields, const std::string& version) {
  if (version != "1") {
    fail(ErrorCode::unavailable, context(), " has only version 1, not ", quote(version));
  }
  return with_context([&] { return std::make_shared<ConvertOp>(fields); }, context);
}

ConvertOp::ConvertOp(Fields given) : OpState(convert_op_name, "1"), fields_(std::move(given)) {
  const FieldTable table(fields_);
  const plugin::FieldReader fields = table.reader();
  fields.allow_only({"dtype", "layout", "format", "mean", "stddev", "reverse_channels", "fix_point",
                     "scale", "zero_point", "axis"});
  if (fields.has("dtype")) dtype_ = parse_dtype(fields.text("dtype"));
  if (fields.has("layout")) layout_ = fields.text("layout");
  if (fields.has("format")) format_ = parse_format(fields.text("format"));
  quantization_ = quantization_in(fields);
  options_ = {numbers_in<float>(fields, "mean"), numbers_in<float>(fields, "stddev"),
              integer_in(fields, "reverse_channels").value_or(0) != 0};
}

TensorDesc ConvertOp::describe(const TensorDesc& input) const {
  TensorDesc output = (layout_ ? permuted(input, *layout_) : input).with_strides({}).with_name("");
  if (dtype_) output = output.with_dtype(*dtype_);
  if (quantization_) output = output.with_quantization(quantization_);
  return format_ ? output.with_format(*format_) : output;
}

std::vector<TensorDesc> ConvertOp::describe_outputs(const std::vector<TensorDesc>& inputs) const {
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

}  // namespace tbuf::detail
