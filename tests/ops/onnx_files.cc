// The numbers are those of the fields in onnx.proto.
#include "tests/ops/onnx_files.h"

#include <algorithm>
#include <fstream>
#include <map>
#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>

namespace tbuf::onnx_files {
namespace {

using protozero::pbf_writer;

const std::map<int, DType> dtypes{{1, DType::float32},  {2, DType::uint8},   {3, DType::int8},
                                  {4, DType::uint16},   {5, DType::int16},   {6, DType::int32},
                                  {7, DType::int64},    {9, DType::boolean}, {10, DType::float16},
                                  {11, DType::float64}, {12, DType::uint32}, {13, DType::uint64},
                                  {16, DType::bfloat16}};

void write_value(pbf_writer info, const Value& value) {
  info.add_string(1, value.name);
  pbf_writer type(info, 2);
  pbf_writer tensor(type, 1);
  tensor.add_int32(
      1, std::ranges::find(dtypes, value.dtype, [](auto entry) { return entry.second; })->first);
  pbf_writer shape(tensor, 2);  // Left out if empty, and the rank is then unknown.
  for (const auto& size : value.shape) {
    pbf_writer dimension(shape, 1);
    if (const int* fixed = std::get_if<int>(&size)) {
      dimension.add_int64(1, *fixed);
    } else {
      dimension.add_string(2, std::get<const char*>(size));
    }
  }
}

}  // namespace

Tensor read_tensor(const std::filesystem::path& path) {
  std::string file(std::filesystem::file_size(path), '\0');
  std::ifstream(path, std::ios::binary).read(file.data(), std::ssize(file));
  std::vector<std::int64_t> shape;
  int type = 0;
  std::string bytes;
  for (protozero::pbf_reader tensor(file); tensor.next();) {
    if (tensor.tag() == 1) {
      shape.push_back(tensor.get_int64());
    } else if (tensor.tag() == 2) {
      type = tensor.get_int32();
    } else if (tensor.tag() == 9) {
      bytes = tensor.get_bytes();
    } else {
      tensor.skip();
    }
  }
  return {TensorDesc(path.stem(), shape, dtypes.at(type)), bytes};
}

std::string make_model(const std::vector<Value>& inputs, const std::vector<Node>& nodes,
                       const std::vector<Value>& outputs) {
  std::string bytes;
  pbf_writer model(bytes);
  model.add_int64(1, 7);
  pbf_writer(model, 8).add_int64(2, 12);
  {
    pbf_writer graph(model, 7);
    for (const Node& node : nodes) {
      pbf_writer writer(graph, 1);
      for (const std::string& input : node.inputs) writer.add_string(1, input);
      writer.add_string(2, node.output);
      writer.add_string(4, node.op);
    }
    graph.add_string(2, "graph");
    for (const Value& input : inputs) write_value({graph, 11}, input);
    for (const Value& output : outputs) write_value({graph, 12}, output);
  }
  return bytes;
}

}  // namespace tbuf::onnx_files
