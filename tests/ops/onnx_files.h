// As much of ONNX's protocol buffers as the tests read and write.
#pragma once

#include <filesystem>
#include <string>
#include <variant>
#include <vector>

#include "tbuf/types/tensor_desc.h"

namespace tbuf::onnx_files {

struct Tensor {
  TensorDesc desc;
  std::string bytes;
};

/// Reads a TensorProto whose values are stored raw.
Tensor read_tensor(const std::filesystem::path& path);

/// A graph's input or output.
struct Value {
  std::string name;
  DType dtype;
  std::vector<std::variant<int, const char*>> shape;  ///< Sizes, or names of dynamic ones.
};

struct Node {
  std::string op;
  std::vector<std::string> inputs;
  std::string output;
};

/// The bytes of a model of opset 12.
std::string make_model(const std::vector<Value>& inputs, const std::vector<Node>& nodes,
                       const std::vector<Value>& outputs);

}  // namespace tbuf::onnx_files
