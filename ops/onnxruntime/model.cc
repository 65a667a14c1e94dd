#include "ops/onnxruntime/model.h"

#include <cmath>
#include <filesystem>
#include <map>
#include <set>

namespace tbuf::onnxruntime {
namespace {

using plugin::concat;
using plugin::fail;
using plugin::FieldReader;

constexpr int max_threads = 4096;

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

Provider read_provider(const FieldReader& fields) {
  if (!fields.has("provider")) return Provider::automatic;
  const std::string_view name = fields.text("provider");
  if (name == "cpu") return Provider::cpu;
  if (name == "cuda") return Provider::cuda;
  if (name == "tensorrt") return Provider::tensorrt;
  fail(ErrorCode::invalid_argument, "field 'provider' is \"", name,
       "\"; write cpu, cuda or tensorrt, or leave it out");
}

int read_count(const FieldReader& fields, const char* name, int most, int if_missing) {
  if (!fields.has(name)) return if_missing;
  const std::vector<double> given = fields.numbers(name);
  if (given.size() != 1 || given[0] != std::trunc(given[0]) || given[0] < 0 || given[0] > most) {
    fail(ErrorCode::invalid_argument, "field '", name, "' must be one whole number from 0 to ",
         most);
  }
  return static_cast<int>(given[0]);
}

bool is_dynamic(const Port& port) { return std::ranges::count(port.shape, -1) != 0; }

Port read_port(const char* role, std::string name, const OrtTypeInfo* type) {
  const auto* tensor = ask<const OrtTensorTypeAndShapeInfo*>(api().CastTypeInfoToTensorInfo, type);
  if (ask<ONNXType>(api().GetOnnxTypeFromTypeInfo, type) != ONNX_TYPE_TENSOR) {
    fail(ErrorCode::unsupported, "the model's ", role, " '", name,
         "' is a sequence, a map, an optional or sparse; export it with plain tensors");
  }
  const auto element = ask<ONNXTensorElementDataType>(api().GetTensorElementType, tensor);
  Port port{std::move(name), element, to_dtype(element), shape_of(tensor), {}};
  if (port.dtype == 0) {
    fail(ErrorCode::unsupported, "the model's ", role, " '", port.name, "' holds ",
         type_name(element), ", which is no dtype of tensorbuf; export it with numbers");
  }
  if (port.shape.size() > TBUF_MAX_RANK) {
    fail(ErrorCode::unsupported, "the model's ", role, " '", port.name, "' has rank ",
         port.shape.size(), ", and the most is ", TBUF_MAX_RANK, "; reshape it in the model");
  }
  std::vector<const char*> symbols(port.shape.size());
  check(api().GetSymbolicDimensions(tensor, symbols.data(), symbols.size()));
  for (const char* symbol : symbols) port.symbols.emplace_back(symbol != nullptr ? symbol : "");
  return port;
}

template <class Count, class Name, class Type>
std::vector<Port> read_ports(const char* role, const OrtSession* session, Count count, Name name_of,
                             Type type_of) {
  auto* allocator = ask<OrtAllocator*>(api().GetAllocatorWithDefaultOptions);
  std::vector<Port> ports;
  for (std::size_t i = 0; i < ask<std::size_t>(count, session); ++i) {
    char* letters = ask<char*>(name_of, session, i, allocator);
    std::string name = letters;
    allocator->Free(allocator, letters);
    ports.push_back(read_port(role, std::move(name), make<OrtTypeInfo>(type_of, session, i).get()));
  }
  return ports;
}

/// ONNX Runtime reports a tensor of unknown rank as a scalar, so its shape has to be given.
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

/// "float32 [batch, 3, 224, 224]"
std::string to_string(const tbuf_tensor& tensor, std::span<const std::string> symbols = {}) {
  std::string sizes;
  for (std::uint32_t axis = 0; axis < tensor.rank; ++axis) {
    const bool has_symbol = axis < symbols.size() && !symbols[axis].empty();
    sizes += concat(axis == 0 ? "" : ", ", has_symbol ? symbols[axis] : concat(tensor.shape[axis]));
  }
  return concat(plugin::dtype_name(tensor.dtype), " [", sizes, "]", *tensor.layout != 0 ? " " : "",
                tensor.layout, tensor.format != 0 ? " in a vectorised format" : "");
}

bool fits(const tbuf_tensor& given, const Port& port) {
  const bool has_layout = port.layout.empty() || *given.layout == 0 || port.layout == given.layout;
  return given.dtype == port.dtype && given.format == 0 && has_layout &&
         std::ranges::equal(
             std::span(given.shape, given.rank), port.shape,
             [](auto size, auto wanted) { return size == wanted || size < 0 || wanted < 0; });
}

}  // namespace

std::vector<std::int64_t> shape_of(const OrtTensorTypeAndShapeInfo* info) {
  std::vector<std::int64_t> shape(ask<std::size_t>(api().GetDimensionsCount, info));
  check(api().GetDimensions(info, shape.data(), shape.size()));
  return shape;
}

Model::Model(const FieldReader& fields)
    : provider_(read_provider(fields)), threads_(read_count(fields, "threads", max_threads, 0)) {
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
  host_session_ = make_session(*make_options());
  inputs_ = read_ports("input", host_session(), api().SessionGetInputCount,
                       api().SessionGetInputName, api().SessionGetInputTypeInfo);
  outputs_ = read_ports("output", host_session(), api().SessionGetOutputCount,
                        api().SessionGetOutputName, api().SessionGetOutputTypeInfo);

  if (read_count(fields, "trust_shapes", 1, 1) == 0 && std::ranges::any_of(inputs_, is_dynamic)) {
    for (Port& port : outputs_) {
      std::ranges::fill(port.shape, -1);
      std::ranges::fill(port.symbols, "");
    }
  }

  std::vector<std::string> known{"model", "provider", "threads", "trust_shapes"};
  for (std::vector<Port>* ports : {&inputs_, &outputs_}) {
    for (Port& port : *ports) {
      known.push_back(port.name + ".shape");
      known.push_back(port.name + ".layout");
      apply_shape_field(fields, port);
      apply_layout_field(fields, port);
    }
  }
  fields.allow_only(known);
}

Owned<OrtSessionOptions> Model::make_options() const {
  auto options = make<OrtSessionOptions>(api().CreateSessionOptions);
  check(api().SetIntraOpNumThreads(options.get(), threads_));
  check(api().SetSessionLogSeverityLevel(options.get(), ORT_LOGGING_LEVEL_FATAL));
  return options;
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

void Model::describe_outputs(plugin::Tensors inputs, const plugin::TensorList& list) const {
  if (inputs.size() != inputs_.size()) {
    std::string names;
    for (const Port& port : inputs_) names += concat(names.empty() ? "'" : ", '", port.name, "'");
    fail(ErrorCode::invalid_argument, "the model takes ", inputs_.size(), " inputs (", names,
         "), and was given ", inputs.size());
  }
  std::map<std::string_view, std::int64_t> sizes;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const Port& port = inputs_[i];
    if (!fits(*inputs[i], port)) {
      fail(ErrorCode::invalid_argument, "the model's input '", port.name, "' takes ",
           to_string(to_tensor(port), port.symbols), ", and '", inputs[i]->name, "' is ",
           to_string(*inputs[i]));
    }
    for (std::size_t axis = 0; axis < port.shape.size(); ++axis) {
      if (port.symbols[axis].empty()) continue;
      // ONNX Runtime lets one name stand for several sizes, and it then says nothing.
      std::int64_t& size = sizes.emplace(port.symbols[axis], inputs[i]->shape[axis]).first->second;
      if (size != inputs[i]->shape[axis]) size = -1;
    }
  }
  for (const Port& port : outputs_) {
    tbuf_tensor output = to_tensor(port);
    for (std::uint32_t axis = 0; axis < output.rank; ++axis) {
      const auto named = sizes.find(port.symbols[axis]);
      if (output.shape[axis] < 0 && named != sizes.end()) output.shape[axis] = named->second;
    }
    list.add(output);
  }
}

}  // namespace tbuf::onnxruntime
