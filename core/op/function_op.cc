#include "tbuf/run/function_op.h"

#include <algorithm>

#include "core/base/text.h"
#include "core/op/plugin_op.h"

namespace tbuf {
namespace {

/// The version that a saved pipeline shows. No registered op is mistaken for it.
constexpr const char* function_version = "function";

/// A program's own exception says that the function refused its inputs, not that a device failed.
template <class Body>
tbuf_status call_function(tbuf_error* error, Body body) {
  return plugin::guard(error, [&] {
    try {
      body();
    } catch (const Error&) {
      throw;
    } catch (const std::bad_alloc&) {
      throw;
    } catch (const std::out_of_range& thrown) {
      fail(ErrorCode::out_of_range, thrown.what());
    } catch (const std::exception& thrown) {
      fail(ErrorCode::invalid_argument, thrown.what());
    } catch (...) {
      fail(ErrorCode::invalid_argument, "its function threw what is not a std::exception");
    }
  });
}

/// An op's table, and the functions behind it. It is its own prototype and every clone.
class FunctionOp {
 public:
  FunctionOp(std::string name, std::function<void(const plugin::Call&)> enqueue,
             DescribeOutputs describe, std::uint32_t flags)
      : name_(std::move(name)),
        enqueue_(std::move(enqueue)),
        describe_(std::move(describe)),
        creator_(make_creator(name_, flags)),
        state_({&creator_}, Fields().set("self", reinterpret_cast<std::uintptr_t>(this))) {}

  const detail::OpState& state() const { return state_; }

 private:
  static const FunctionOp& self(void* op) { return *static_cast<const FunctionOp*>(op); }

  static tbuf_op_creator make_creator(const std::string& name, std::uint32_t flags) {
    tbuf_op_creator table{sizeof table, TBUF_ABI_VERSION, flags, name.c_str(), function_version};
    table.create = [](auto fields, std::size_t, void** op, tbuf_error*) -> tbuf_status {
      *op = reinterpret_cast<void*>(*static_cast<const std::uintptr_t*>(fields[0]->data));
      return TBUF_OK;
    };
    table.destroy = [](void*) {};
    table.get_fields = [](auto...) -> tbuf_status { return TBUF_OK; };
    table.attach_to_context = [](void* op, auto, void** clone, tbuf_error*) -> tbuf_status {
      *clone = op;
      return TBUF_OK;
    };
    table.describe_outputs = [](void* op, auto inputs, std::size_t count, tbuf_tensor_sink sink,
                                void* list, tbuf_error* error) {
      return call_function(error, [&] { self(op).describe({inputs, count}, {sink, list}); });
    };
    table.enqueue = [](void* op, const tbuf_call* call, tbuf_error* error) {
      return call_function(error, [&] { self(op).enqueue_(plugin::Call(*call)); });
    };
    return table;
  }

  void describe(plugin::Tensors given, const plugin::TensorList& outputs) const {
    std::vector<TensorDesc> inputs;
    inputs.reserve(given.size());
    for (const tbuf_tensor* input : given) inputs.push_back(detail::from_abi(*input));
    for (const TensorDesc& output : describe_(inputs)) outputs.add(detail::to_abi(output));
  }

  const std::string name_;
  const std::function<void(const plugin::Call&)> enqueue_;
  const DescribeOutputs describe_;
  const tbuf_op_creator creator_;
  const detail::PluginOp state_;
};

const TensorDesc& model_input(const std::vector<TensorDesc>& inputs) {
  if (inputs.empty()) {
    fail(ErrorCode::invalid_argument, "it has no input for its outputs to be like; name the ",
         "step's inputs, or give function_op a function that describes the outputs");
  }
  return inputs.front();
}

std::vector<DType> dtypes_of_side(const std::vector<detail::SpanParameter>& parameters,
                                  bool inputs) {
  std::vector<DType> dtypes;
  for (const auto [dtype, is_input] : parameters) {
    if (is_input == inputs) dtypes.push_back(dtype);
  }
  return dtypes;
}

void require_dtypes(const char* side, const std::vector<TensorDesc>& tensors,
                    const std::vector<DType>& dtypes) {
  if (tensors.size() != dtypes.size()) {
    fail(ErrorCode::invalid_argument, "its function takes ", dtypes.size(), " ", side, "s, not ",
         tensors.size());
  }
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    if (tensors[i].get_dtype() == dtypes[i]) continue;
    fail(ErrorCode::invalid_argument, "its function takes ", to_string(dtypes[i]), " for the ",
         side, " ", tensors[i].to_string());
  }
}

}  // namespace

Op function_op(const std::string& name, std::function<void(const plugin::Call&)> enqueue,
               DescribeOutputs describe, std::uint32_t flags) {
  if (!enqueue) fail(ErrorCode::invalid_argument, "op ", quote(name), " has an empty function");
  if (!describe) {
    describe = [name](const std::vector<TensorDesc>& inputs) {
      return std::vector{model_input(inputs).with_name(name)};
    };
  }
  const auto op =
      std::make_shared<FunctionOp>(name, std::move(enqueue), std::move(describe), flags);
  return detail::OpState::handle({op, &op->state()});
}

DescribeOutputs detail::describe_spans(const std::string& name,
                                       std::vector<SpanParameter> parameters,
                                       DescribeOutputs describe) {
  if (!describe) {
    describe = [name,
                made = dtypes_of_side(parameters, false)](const std::vector<TensorDesc>& inputs) {
      std::vector<TensorDesc> outputs;
      outputs.reserve(made.size());
      for (const DType dtype : made) {
        outputs.push_back(model_input(inputs).with_dtype(dtype).with_name(
            made.size() == 1 ? name : concat(name, "_", outputs.size())));
      }
      return outputs;
    };
  }
  return [parameters = std::move(parameters),
          describe = std::move(describe)](const std::vector<TensorDesc>& inputs) {
    require_dtypes("input", inputs, dtypes_of_side(parameters, true));
    std::vector<TensorDesc> outputs = describe(inputs);
    require_dtypes("output", outputs, dtypes_of_side(parameters, false));
    if (std::ranges::any_of(outputs, &TensorDesc::is_dynamic) &&
        std::ranges::none_of(inputs, &TensorDesc::is_dynamic)) {
      fail(ErrorCode::invalid_argument, "a span cannot hold an output whose size depends on the ",
           "data; take a plugin::Call, and use its allocate_output");
    }
    return outputs;
  };
}

}  // namespace tbuf
