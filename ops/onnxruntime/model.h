// An ONNX model: how to make sessions of it, and what it takes and gives.
#pragma once

#include <cstddef>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "ops/onnxruntime/settings.h"
#include "tbuf/abi/op_adapter.h"

namespace tbuf::onnxruntime {

struct InputAxis {
  std::size_t input;
  std::size_t axis;
};

/// One of the model's inputs or outputs.
struct Port {
  std::string name;
  ONNXTensorElementDataType type;
  tbuf_dtype dtype;
  bool may_be_none;                    ///< Its type is ONNX's `optional`.
  std::vector<std::int64_t> shape;     ///< Empty for a scalar, and if the model gives no rank.
  std::vector<std::string> symbols{};  ///< The name of each dynamic size, or "".
  std::string layout{};                ///< A field gives it, since a model does not.

  // These two are for an output.
  std::vector<std::span<const InputAxis>> namesakes{};  ///< The axes that have each one's symbol.
  bool is_also_input = false;
};

/// Immutable, and so shared by an op's clones.
class Model {
 public:
  explicit Model(const plugin::FieldReader& fields);

  const Settings& settings() const { return settings_; }
  const std::vector<Port>& outputs() const { return outputs_; }
  /// Returns the port of a call's input. The required ones go by position, and the others by name.
  const Port& input_port(std::size_t index, const tbuf_tensor& given) const;

  /// It works on host memory, for any number of threads at once.
  OrtSession* host_session() const { return host_session_.get(); }
  Owned<OrtSession> make_session(const OrtSessionOptions& options) const;

  void describe_inputs(const plugin::TensorList& list) const;
  void describe_optional_inputs(const plugin::TensorList& list) const;
  /// A size is estimated if the model fixes it, or names it as it does an input's.
  void describe_outputs(plugin::Tensors inputs, const plugin::TensorList& list) const;

 private:
  void read_all_ports();
  void link_symbols();

  std::string path_;
  std::vector<std::byte> bytes_;  ///< In place of a path.
  Settings settings_;

  Owned<OrtSession> host_session_;
  std::vector<Port> inputs_;
  std::vector<Port> optional_inputs_;
  std::vector<Port> outputs_;
  std::map<std::string_view, const Port*> optional_by_name_;
  std::map<std::string, std::vector<InputAxis>> axes_by_symbol_;
};

std::vector<std::int64_t> shape_of(const OrtTensorTypeAndShapeInfo* info);

/// "float32 [batch, 3, 224, 224]"
std::string to_string(const tbuf_tensor& tensor, std::span<const std::string> symbols = {});

}  // namespace tbuf::onnxruntime
