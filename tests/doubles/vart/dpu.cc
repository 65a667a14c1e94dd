#include "tests/doubles/vart/dpu.h"

#include <cstring>
#include <map>

namespace tbuf::doubles {
namespace {

using location_t = vart::TensorBuffer::location_t;

/// One of the runner's own buffers, of which only the location is asked.
class OwnBuffer final : public vart::TensorBuffer {
 public:
  using TensorBuffer::TensorBuffer;

  location_t get_location() const override { return location_t::HOST_PHY; }
  std::pair<std::uint64_t, std::size_t> data(const std::vector<std::int32_t> /*index*/) override {
    return {};
  }
};

void copy_pointed_bytes(std::uint64_t to, std::uint64_t from, std::uint64_t size) {
  std::memcpy(reinterpret_cast<void*>(to), reinterpret_cast<const void*>(from), size);
}

int register_of(const xir::Tensor& tensor) { return tensor.get_attr<int>("reg_id"); }
int offset_of(const xir::Tensor& tensor) { return tensor.get_attr<int>("ddr_addr"); }

}  // namespace

DpuModel::DpuModel(const std::string& context_type) : graph(xir::Graph::create("graph")) {
  auto attributes = xir::Attrs::create();
  attributes->set_attr<std::vector<int>>("shape", {1, 100});
  attributes->set_attr<std::string>("data_type", "FLOAT32");
  xir::Op* data = graph->add_op("left", "data", std::move(attributes), {});
  xir::Op* relu = graph->add_op("first", "relu", xir::Attrs::create(), {{"input", {data}}});
  graph->get_root_subgraph()->create_children();
  subgraph = graph->get_leaf_subgraph(relu);
  using Texts = std::map<std::string, std::string>;
  subgraph->set_attr<std::string>("device", "DPU");
  subgraph->set_attr("runner", Texts{{"run", "libvart-dpu-runner.so"}});
  subgraph->set_attr("reg_id_to_size",
                     std::map<std::string, int>{{"REG_1", 256}, {"REG_2", 256}, {"REG_3", 256}});
  subgraph->set_attr(
      "reg_id_to_context_type_v2",
      Texts{{"REG_1", context_type}, {"REG_2", context_type}, {"REG_3", context_type}});
}

Dpu::Dpu(Bus bus, int right_register) : bus_(std::move(bus)) {
  const auto add = [this](const char* name, int size, int id, int offset) {
    xir::Tensor& tensor = *tensors_.emplace_back(
        xir::Tensor::create(name, {2, size}, xir::DataType(xir::DataType::UINT, 8)));
    tensor.set_attr<int>("reg_id", id);
    tensor.set_attr<int>("ddr_addr", offset);
    tensor.set_attr<int>("location", 1);
    own_buffers_.push_back(std::make_unique<OwnBuffer>(&tensor));
  };
  add("left", 100, 1, 0);
  add("right", 60, right_register, 128);
  add("first", 100, 2, 96);
  add("second", 60, 2, 16);
}

std::pair<std::uint32_t, int> Dpu::execute_async(const std::vector<vart::TensorBuffer*>& inputs,
                                                 const std::vector<vart::TensorBuffer*>& outputs) {
  const location_t location = inputs.at(0)->get_location();
  if (location > location_t::DEVICE_0) return {1, 1};  // The DPU is on device 0.
  for (int item = 0; item < inputs[0]->get_tensor()->get_shape()[0]; ++item) {
    const std::vector<std::int32_t> index{item, 0};
    if (location == location_t::HOST_VIRT) {
      ++host_items;
      for (std::size_t i = 0; i < 2; ++i) {
        copy_pointed_bytes(outputs[i]->data(index).first, inputs[i]->data(index).first,
                           tensors_[i]->get_shape()[1]);
      }
      continue;
    }

    ++physical_items;
    std::map<int, std::uint64_t> bases;
    for (const auto* buffers : {&inputs, &outputs}) {
      for (vart::TensorBuffer* buffer : *buffers) {
        const xir::Tensor& tensor = *buffer->get_tensor();
        bases[register_of(tensor)] = buffer->data_phy(index).first - offset_of(tensor);
      }
    }
    const auto address = [&](std::size_t i) {
      return bases.at(register_of(*tensors_[i])) + offset_of(*tensors_[i]);
    };
    for (std::size_t i = 0; i < 2; ++i)
      bus_(address(i + 2), address(i), tensors_[i]->get_shape()[1]);
  }
  return {1, 0};
}

std::vector<const xir::Tensor*> Dpu::get_input_tensors() {
  return {tensors_[0].get(), tensors_[1].get()};
}
std::vector<const xir::Tensor*> Dpu::get_output_tensors() {
  return {tensors_[2].get(), tensors_[3].get()};
}
std::vector<vart::TensorBuffer*> Dpu::get_inputs() {
  return {own_buffers_[0].get(), own_buffers_[1].get()};
}
std::vector<vart::TensorBuffer*> Dpu::get_outputs() {
  return {own_buffers_[2].get(), own_buffers_[3].get()};
}

}  // namespace tbuf::doubles

extern "C" [[gnu::visibility("default")]] vart::Runner* create_runner_with_attrs(
    const xir::Subgraph* /*subgraph*/, xir::Attrs* /*attributes*/) {
  return new tbuf::doubles::Dpu(tbuf::doubles::copy_pointed_bytes);
}
