// An ONNX model: how to make sessions of it, and what it takes and gives.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "ops/onnxruntime/library.h"
#include "tbuf/abi/op_adapter.h"

namespace tbuf::onnxruntime {

enum class Provider { automatic, cpu, cuda, tensorrt };

/// One of the model's inputs or outputs.
struct Port {
  std::string name;
  ONNXTensorElementDataType type;
  tbuf_dtype dtype;
  std::vector<std::int64_t> shape;
  std::vector<std::string> symbols;  ///< The name of each dynamic size, or "".
  std::string layout{};              ///< A field gives it, since a model does not.
};

/// Immutable, and so shared by an op's clones.
class Model {
 public:
  explicit Model(const plugin::FieldReader& fields);

  Provider provider() const { return provider_; }
  const std::vector<Port>& inputs() const { return inputs_; }
  const std::vector<Port>& outputs() const { return outputs_; }

  /// It runs on the CPU, for any number of threads at once.
  OrtSession* host_session() const { return host_session_.get(); }

  Owned<OrtSessionOptions> make_options() const;
  Owned<OrtSession> make_session(const OrtSessionOptions& options) const;

  void describe_inputs(const plugin::TensorList& list) const;
  /// A size is known if the model fixes it, or names it as it does an input's.
  void describe_outputs(plugin::Tensors inputs, const plugin::TensorList& list) const;

 private:
  std::string path_;
  std::vector<std::byte> bytes_;  ///< In place of a path.
  Provider provider_;
  int threads_;

  Owned<OrtSession> host_session_;
  std::vector<Port> inputs_;
  std::vector<Port> outputs_;
};

std::vector<std::int64_t> shape_of(const OrtTensorTypeAndShapeInfo* info);

}  // namespace tbuf::onnxruntime
