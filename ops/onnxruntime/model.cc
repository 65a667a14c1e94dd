#include "ops/onnxruntime/model.h"

#include <cmath>
#include <filesystem>
#include <set>

namespace tbuf::onnxruntime {
namespace {

using plugin::concat;
using plugin::fail;
using plugin::FieldReader;

/// By ONNX's own numbers, since the headers of 1.16 do not name them all.
constexpr std::array<std::string_view, 23> type_names{
    "undefined",       "float32",     "uint8",           "int8",       "uint16",   "int16",
    "int32",           "int64",       "string",          "bool",       "float16",  "float64",
    "uint32",          "uint64",      "complex64",       "complex128", "bfloat16", "float8_e4m3fn",
    "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz", "uint4",      "int4"};

std::string type_name(std::size_t type) {
  return type < type_names.size() ? std::string(type_names[type]) : concat("ONNX's type ", type);
}

/// 0 is none.
tbuf_dtype to_dtype(ONNXTensorElementDataType type) {
  for (tbuf_dtype dtype = TBUF_BOOLEAN; plugin::dtype_name(dtype) != nullptr; ++dtype) {
    if (type_name(type) == plugin::dtype_name(dtype)) return dtype;
  }
  return 0;
}

bool is_dynamic(const Port& port) { return std::ranges::count(port.shape, -1) != 0; }

/// Throws `unsupported` unless it is a tensor that the library can describe.
Port read_port(const char* role, const std::string& name, const OrtTypeInfo* type) {
  Owned<OrtTypeInfo> contained;
  if (ask<ONNXType>(api().GetOnnxTypeFromTypeInfo, type) == ONNX_TYPE_OPTIONAL) {
    contained = make<OrtTypeInfo>(
        api().GetOptionalContainedTypeInfo,
        ask<const OrtOptionalTypeInfo*>(api().CastTypeInfoToOptionalTypeInfo, type));
    type = contained.get();
  }
  if (ask<ONNXType>(api().GetOnnxTypeFromTypeInfo, type) != ONNX_TYPE_TENSOR) {
    fail(ErrorCode::unsupported, "the model's ", role, " '", name,
         "' is a sequence, a map or sparse; export it with plain tensors");
  }
  const auto* tensor = ask<const OrtTensorTypeAndShapeInfo*>(api().CastTypeInfoToTensorInfo, type);
  const auto element = ask<ONNXTensorElementDataType>(api().GetTensorElementType, tensor);
  Port port{name, element, to_dtype(element), contained != nullptr, shape_of(tensor)};
  if (port.dtype == 0) {
    fail(ErrorCode::unsupported, "the model's ", role, " '", port.name, "' holds ",
         type_name(element), ", which is no dtype of tensorbuf; export it with numbers");
  }
  if (port.shape.size() > TBUF_MAX_RANK) {
    fail(ErrorCode::unsupported, "the model's ", role, " '", port.name, "' has rank ",
         port.shape.size(), ", and the most is ", TBUF_MAX_RANK, "; reshape it in the model");
  }
  for (std::int64_t& size : port.shape) size = std::max<std::int64_t>(size, -1);
  std::vector<const char*> symbols(port.shape.size());
  check(api().GetSymbolicDimensions(tensor, symbols.data(), symbols.size()));
  for (const char* symbol : symbols) port.symbols.emplace_back(symbol != nullptr ? symbol : "");
  return port;
}

struct PortList {
  std::vector<Port> ports;
  /// Why the first that is not among them is not, and the same among those that are not optional.
  std::exception_ptr refusal;
  std::exception_ptr required_refusal;
};

/// A name that a model lists twice counts once.
template <class Count, class Name, class Type>
PortList read_ports(const char* role, const OrtSession* session, Count count, Name name_of,
                    Type type_of) {
  auto* allocator = ask<OrtAllocator*>(api().GetAllocatorWithDefaultOptions);
  PortList list;
  std::set<std::string> seen;
  for (std::size_t i = 0; i < ask<std::size_t>(count, session); ++i) {
    char* letters = ask<char*>(name_of, session, i, allocator);
    const auto [name, is_new] = seen.emplace(letters);
    allocator->Free(allocator, letters);
    if (!is_new) continue;
    const auto type = make<OrtTypeInfo>(type_of, session, i);
    try {
      list.ports.push_back(read_port(role, *name, type.get()));
    } catch (const Error&) {
      if (!list.refusal) list.refusal = std::current_exception();
      if (!list.required_refusal &&
          ask<ONNXType>(api().GetOnnxTypeFromTypeInfo, type.get()) != ONNX_TYPE_OPTIONAL) {
        list.required_refusal = std::current_exception();
      }
    }
  }
  return list;
}

/// ONNX Runtime reports a tensor of unknown rank as a scalar, which this field can correct.
void apply_shape_field(const FieldReader& fields, Port& port) {
  const std::string field = port.name + ".shape";
  if (!fields.has(field)) return;
  port.shape.clear();
  for (const double size : fields.numbers(field)) {
    if (size != std::trunc(size) || size < -1 || size > 0x1p53 ||
        port.shape.size() == TBUF_MAX_RANK) {
      fail(ErrorCode::invalid_argument, "field '", field, "' must hold up to ", TBUF_MAX_RANK,
           " sizes, with -1 for one that varies");
    }
    port.shape.push_back(static_cast<std::int64_t>(size));
  }
  port.symbols.assign(port.shape.size(), "");
}

void apply_layout_field(const FieldReader& fields, Port& port) {
  const std::string field = port.name + ".layout";
  if (!fields.has(field)) return;
  const std::string_view given = fields.text(field);
  for (const char letter : given) {
    if (letter >= 'a' && letter <= 'z') port.layout += static_cast<char>(letter - 'a' + 'A');
    if (letter >= 'A' && letter <= 'Z') port.layout += letter;
  }
  if (given.size() != port.shape.size() ||
      std::set(port.layout.begin(), port.layout.end()).size() != given.size()) {
    fail(ErrorCode::invalid_argument, "field '", field, "' is \"", given, "\", and must hold ",
         port.shape.size(), " different letters, one for each of the tensor's axes");
  }
}

tbuf_tensor to_tensor(const Port& port) {
  tbuf_tensor tensor = plugin::make_tensor(port.dtype, {});
  tensor.name = port.name.c_str();
  tensor.layout = port.layout.c_str();
  tensor.rank = static_cast<std::uint32_t>(port.shape.size());
  std::ranges::copy(port.shape, tensor.shape);
  return tensor;
}

bool fits(const tbuf_tensor& given, const Port& port) {
  const bool has_layout = port.layout.empty() || *given.layout == 0 || port.layout == given.layout;
  return given.dtype == port.dtype && given.format == 0 && has_layout &&
         (port.shape.empty() || std::ranges::equal(std::span(given.shape, given.rank), port.shape,
                                                   [](auto size, auto wanted) {
                                                     return size == wanted || size < 0 ||
                                                            wanted < 0;
                                                   }));
}

std::string quoted_names(const std::vector<Port>& ports) {
  std::string names;
  for (const Port& port : ports) names += concat(names.empty() ? "'" : ", '", port.name, "'");
  return names;
}

}  // namespace

std::string to_string(const tbuf_tensor& tensor, std::span<const std::string> symbols) {
  std::string sizes;
  for (std::uint32_t axis = 0; axis < tensor.rank; ++axis) {
    const bool has_symbol = axis < symbols.size() && !symbols[axis].empty();
    sizes += concat(axis == 0 ? "" : ", ", has_symbol ? symbols[axis] : concat(tensor.shape[axis]));
  }
  return concat(plugin::dtype_name(tensor.dtype), " [", sizes, "]", *tensor.layout != 0 ? " " : "",
                tensor.layout, tensor.format != 0 ? " in a vectorised format" : "");
}

std::vector<std::int64_t> shape_of(const OrtTensorTypeAndShapeInfo* info) {
  std::vector<std::int64_t> shape(ask<std::size_t>(api().GetDimensionsCount, info));
  check(api().GetDimensions(info, shape.data(), shape.size()));
  return shape;
}

Model::Model(const FieldReader& fields) : settings_(fields) {
  if (fields.type("model") == TBUF_FIELD_BYTES) {
    const std::span<const std::byte> bytes = fields.values<std::byte>("model");
    bytes_.assign(bytes.begin(), bytes.end());
  } else {
    std::error_code failure;
    if (std::filesystem::file_size(fields.text("model"), failure) == 0 || failure) {
      fail(ErrorCode::io, "cannot read the model '", fields.text("model"),
           "': ", failure ? failure.message() : "it is empty");
    }
    path_ = std::filesystem::absolute(fields.text("model"));
  }
  host_session_ = make_session(*settings_.make_options());
  read_all_ports();

  if (!settings_.trusts_shapes() && std::ranges::any_of(inputs_, is_dynamic)) {
    for (Port& port : outputs_) {
      std::ranges::fill(port.shape, -1);
      std::ranges::fill(port.symbols, "");
    }
  }

  std::vector<std::string> known = settings_.field_names();
  known.insert(known.begin(), "model");
  for (std::vector<Port>* ports : {&inputs_, &outputs_, &optional_inputs_}) {
    for (Port& port : *ports) {
      for (std::string field : {port.name + ".shape", port.name + ".layout"}) {
        // Hundreds of optional inputs would drown the message.
        if (ports != &optional_inputs_ || fields.has(field)) known.push_back(std::move(field));
      }
      apply_shape_field(fields, port);
      apply_layout_field(fields, port);
    }
  }
  fields.allow_only(known);
  link_symbols();
}

/// Only a required input has to be a tensor of numbers. Any other that is not is left out.
void Model::read_all_ports() {
  PortList inputs = read_ports("input", host_session(), api().SessionGetInputCount,
                               api().SessionGetInputName, api().SessionGetInputTypeInfo);
  if (inputs.required_refusal) std::rethrow_exception(inputs.required_refusal);
  for (Port& port : inputs.ports) {
    (port.may_be_none ? optional_inputs_ : inputs_).push_back(std::move(port));
  }
  std::ranges::move(read_ports("input", host_session(), api().SessionGetOverridableInitializerCount,
                               api().SessionGetOverridableInitializerName,
                               api().SessionGetOverridableInitializerTypeInfo)
                        .ports,
                    std::back_inserter(optional_inputs_));
  for (const Port& port : optional_inputs_) optional_by_name_.emplace(port.name, &port);

  PortList outputs = read_ports("output", host_session(), api().SessionGetOutputCount,
                                api().SessionGetOutputName, api().SessionGetOutputTypeInfo);
  if (outputs.ports.empty() && outputs.refusal) std::rethrow_exception(outputs.refusal);
  outputs_ = std::move(outputs.ports);
}

void Model::link_symbols() {
  for (std::size_t input = 0; input < inputs_.size(); ++input) {
    for (std::size_t axis = 0; axis < inputs_[input].symbols.size(); ++axis) {
      const std::string& symbol = inputs_[input].symbols[axis];
      if (!symbol.empty()) axes_by_symbol_[symbol].push_back({input, axis});
    }
  }
  for (Port& output : outputs_) {
    for (const std::string& symbol : output.symbols) {
      const auto found = axes_by_symbol_.find(symbol);
      output.namesakes.push_back(found != axes_by_symbol_.end() ? std::span(found->second)
                                                                : std::span<InputAxis>());
    }
    output.is_also_input = optional_by_name_.contains(output.name) ||
                           std::ranges::count(inputs_, output.name, &Port::name) != 0;
  }
}

Owned<OrtSession> Model::make_session(const OrtSessionOptions& options) const {
  OrtSession* session = nullptr;
  check(path_.empty() ? api().CreateSessionFromArray(environment(), bytes_.data(), bytes_.size(),
                                                     &options, &session)
                      : api().CreateSession(environment(), path_.c_str(), &options, &session),
        concat("ONNX Runtime cannot load the model", path_.empty() ? "" : concat(" '", path_, "'")),
        ErrorCode::invalid_argument);
  return Owned<OrtSession>(session);
}

void Model::describe_inputs(const plugin::TensorList& list) const {
  for (const Port& port : inputs_) list.add(to_tensor(port));
}

void Model::describe_optional_inputs(const plugin::TensorList& list) const {
  for (const Port& port : optional_inputs_) list.add(to_tensor(port));
}

const Port& Model::input_port(std::size_t index, const tbuf_tensor& given) const {
  if (index < inputs_.size()) return inputs_[index];
  const auto found = optional_by_name_.find(given.name);
  if (found == optional_by_name_.end()) {
    fail(ErrorCode::invalid_argument, "the model takes ", inputs_.size(), " inputs (",
         quoted_names(inputs_), "), and has no optional input '", given.name, "'");
  }
  return *found->second;
}

void Model::describe_outputs(plugin::Tensors inputs, const plugin::TensorList& list) const {
  if (inputs.size() < inputs_.size()) {
    fail(ErrorCode::invalid_argument, "the model takes ", inputs_.size(), " inputs (",
         quoted_names(inputs_), "), and was given ", inputs.size());
  }
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const Port& port = input_port(i, *inputs[i]);
    if (fits(*inputs[i], port)) continue;
    fail(ErrorCode::invalid_argument, "the model's input '", port.name, "' takes ",
         to_string(to_tensor(port), port.symbols), ", and '", inputs[i]->name, "' is ",
         to_string(*inputs[i]));
  }
  const auto size_of = [&](InputAxis where) { return inputs[where.input]->shape[where.axis]; };
  for (const Port& port : outputs_) {
    tbuf_tensor output = to_tensor(port);
    for (std::uint32_t axis = 0; axis < output.rank; ++axis) {
      const std::span<const InputAxis> named = port.namesakes[axis];
      if (output.shape[axis] >= 0 || named.empty()) continue;
      // ONNX Runtime lets one name stand for several sizes, and it then says nothing.
      const auto agrees = [&](InputAxis where) { return size_of(where) == size_of(named[0]); };
      if (std::ranges::all_of(named, agrees)) output.shape[axis] = size_of(named[0]);
    }
    list.add(output);
  }
}

}  // namespace tbuf::onnxruntime
