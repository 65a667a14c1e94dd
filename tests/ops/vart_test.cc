// The adapters and the ops, on real VART and XIR. VART's dummy runner never touches the data, so
// the values come from a vart::Runner of the test's own.
#include "tbuf/interop/vart.hpp"

#include <gtest/gtest.h>

#include <fstream>
#include <numeric>
#include <vart/mm/host_flat_tensor_buffer.hpp>
#include <xir/graph/graph.hpp>

#include "tests/support/refusal.h"

namespace tbuf {
namespace {

using vart::mm::HostFlatTensorBuffer;
using Codes = std::vector<std::int8_t>;
using Floats = std::vector<float>;

std::unique_ptr<xir::Tensor> fixed(const char* name, const std::vector<int>& shape, int fix_point) {
  auto tensor = xir::Tensor::create(name, shape, xir::DataType(xir::DataType::XINT, 8));
  tensor->set_attr<int>("fix_point", fix_point);
  return tensor;
}

TensorDesc codes_desc(std::int64_t batch, int fix_point = 1) {
  return TensorDesc("codes", {batch, 3}, DType::int8)
      .with_quantization(Quantization::fix_point(fix_point));
}

Codes contents(TensorBuffer& buffer) {
  Codes codes(buffer.get_tensor()->get_data_size());
  buffer.copy_to_host(0, codes.data(), codes.size(), 0);
  return codes;
}

std::int8_t* element(vart::TensorBuffer& buffer, const std::vector<int>& index) {
  return reinterpret_cast<std::int8_t*>(buffer.data(index).first);
}

TEST(VartTensor, KeepsNameShapeDtypeFixPointAndPlaceBothWays) {
  const auto theirs = fixed("conv1", {2, 4, 4, 3}, -2);
  theirs->set_attr<int>("reg_id", 2);
  const TensorDesc ours = from_vart(*theirs);
  EXPECT_EQ(ours, TensorDesc("conv1", {2, 4, 4, 3}, DType::int8)
                      .with_quantization(Quantization::fix_point(-2)));

  const auto back = to_vart(ours);
  EXPECT_EQ(back->get_name(), "conv1");
  EXPECT_EQ(back->get_shape(), theirs->get_shape());
  EXPECT_EQ(back->get_data_type(), theirs->get_data_type());
  EXPECT_EQ(back->get_attr<int>("fix_point"), -2);
  EXPECT_EQ(back->get_attr<int>("reg_id"), 2);

  for (const DType dtype : {DType::int4, DType::uint8, DType::int16, DType::uint32, DType::int64,
                            DType::float16, DType::float32, DType::float64}) {
    const TensorDesc desc("plain", {1, 2}, dtype);
    EXPECT_EQ(from_vart(*to_vart(desc)), desc);
  }
}

TEST(VartTensor, RefusesWhatTheOtherSideCannotDescribe) {
  const TensorDesc desc("x", {2, 3}, DType::int8);
  EXPECT_REFUSED(to_vart(desc.with_dtype(DType::bfloat16)), unsupported, "bfloat16", "IEEE");
  EXPECT_REFUSED(to_vart(desc.with_quantization(Quantization::affine(0.3F, 1))), unsupported,
                 "fix_point");
  EXPECT_REFUSED(to_vart(desc.with_strides({4, 1})), unsupported, "dense");
  EXPECT_REFUSED(to_vart(desc.with_shape({0, 3})), unsupported, "empty");
  EXPECT_REFUSED(to_vart(desc.with_shape({-1, 3})), unsupported, "dynamic");
  EXPECT_REFUSED(to_vart(desc.with_shape({2, 1 << 30})), unsupported, "2 GiB");
  EXPECT_REFUSED(from_vart(*xir::Tensor::create("odd", {1}, xir::DataType(xir::DataType::XINT, 6))),
                 unsupported, "'odd'", "6");
}

TEST(VartBuffer, TakesAConvertingCopyInItsOwnMemory) {
  const auto tensor = fixed("input", {2, 3}, 1);
  HostFlatTensorBuffer theirs(tensor.get());
  const auto ours = from_vart(theirs);
  EXPECT_EQ(ours->data({1, 2}).first, theirs.data({1, 2}).first);

  const Floats values{0.75F, -0.75F, 1.25F, -1.25F, 100, -100};
  TensorBuffer::copy_tensor_buffer(
      TensorBuffer::wrap_host({"floats", {2, 3}, DType::float32}, values.data()).get(), ours.get());
  EXPECT_EQ(Codes(element(theirs, {0, 0}), element(theirs, {0, 0}) + 6),
            (Codes{2, -1, 3, -2, 127, -128}));
}

TEST(VartBuffer, WithGapsInsideAnItemIsRefused) {
  const auto tensor = fixed("padded", {1, 2, 3}, 0);
  HostFlatTensorBuffer theirs(tensor.get(), {64, 32, 8});
  EXPECT_REFUSED(contents(*from_vart(theirs)), unsupported, "only 3 bytes", "wrap_host");
}

// On sim a missing sync throws or gives stale bytes, so these show that each call is passed on.
TEST(VartBuffer, OursGoesThroughVartsOwnCopyInEveryKindOfMemory) {
  const auto codes = fixed("codes", {2, 3}, 1);
  HostFlatTensorBuffer from(codes.get());
  std::iota(element(from, {0, 0}), element(from, {0, 0}) + 6, -2);
  for (const MemoryKind kind : {MemoryKind::host, MemoryKind::shared, MemoryKind::device}) {
    auto ours = TensorBuffer::create(codes_desc(2), Device::open("sim"), kind);
    const auto lent = to_vart(*ours);
    EXPECT_EQ(static_cast<int>(lent->get_location()), static_cast<int>(ours->get_location()));
    EXPECT_EQ(lent->data({1, 1}), ours->data({1, 1}));
    EXPECT_EQ(lent->data_phy({1, 1}), ours->data_phy({1, 1}));

    vart::TensorBuffer::copy_tensor_buffer(&from, lent.get());
    EXPECT_EQ(contents(*ours), (Codes{-2, -1, 0, 1, 2, 3}));

    ours->fill_bytes(9);
    ours.reset();
    HostFlatTensorBuffer to(codes.get());
    vart::TensorBuffer::copy_tensor_buffer(lent.get(), &to);
    EXPECT_EQ(Codes(element(to, {0, 0}), element(to, {0, 0}) + 6), Codes(6, 9));
  }
}

TEST(VartBuffer, VartDequantisesOursByItsFixPoint) {
  Codes codes{-1, 8, 20};
  const auto tensor = xir::Tensor::create("codes", {1, 3}, xir::DataType(xir::DataType::FLOAT, 32));
  HostFlatTensorBuffer floats(tensor.get());
  vart::TensorBuffer::copy_tensor_buffer(
      to_vart(*TensorBuffer::wrap_host(codes_desc(1, 3), codes.data())).get(), &floats);
  const auto* values = reinterpret_cast<const float*>(floats.data({0, 0}).first);
  EXPECT_EQ(Floats(values, values + 3), (Floats{-0.125F, 1, 2.5F}));
}

TEST(VartBuffer, OfADeviceIsSyncedAndCopiedThroughItsOwnCalls) {
  const Device sim = Device::open("sim");
  for (const MemoryKind kind : {MemoryKind::shared, MemoryKind::device}) {
    const auto owner = TensorBuffer::create(codes_desc(2), sim, kind);
    owner->fill_bytes(0);
    const auto device_side = TensorBuffer::wrap_device(codes_desc(2), owner->data_phy().first, sim);
    const auto theirs = to_vart(*owner);
    const auto ours = from_vart(*theirs);
    EXPECT_EQ(ours->get_location(), owner->get_location());
    EXPECT_EQ(ours->data_phy({1, 1}).first, owner->data_phy({1, 1}).first);

    std::ranges::copy(Codes{1, 2, 3, 4, 5, 6}, ours->write<std::int8_t>().begin());
    EXPECT_EQ(contents(*device_side), (Codes{1, 2, 3, 4, 5, 6}));
    device_side->item(1)->fill_bytes(7);
    EXPECT_EQ(contents(*ours), (Codes{1, 2, 3, 7, 7, 7}));
  }
}

/// Takes two items at a time, and negates them as it is waited for.
class Negator : public vart::Runner {
 public:
  std::pair<std::uint32_t, int> execute_async(
      const std::vector<vart::TensorBuffer*>& inputs,
      const std::vector<vart::TensorBuffer*>& outputs) override {
    job_ = {inputs.at(0), outputs.at(0)};
    return {5, 0};
  }

  int wait(int job, int /*timeout*/) override {
    EXPECT_EQ(job, 5);
    const auto [from, to] = job_;
    EXPECT_EQ(from->get_tensor()->get_attr<int>("fix_point"), 1);
    batches.push_back(from->get_tensor()->get_shape()[0]);
    for (int item = 0; item < batches.back(); ++item) {
      addresses.push_back(from->data({item, 0}).first);
      for (int i = 0; i < 3; ++i) *element(*to, {item, i}) = -*element(*from, {item, i});
    }
    return std::exchange(next_status, 0);
  }

  std::vector<const xir::Tensor*> get_input_tensors() override { return {input_.get()}; }
  std::vector<const xir::Tensor*> get_output_tensors() override { return {output_.get()}; }

  std::vector<int> batches;
  std::vector<std::uint64_t> addresses;
  int next_status = 0;

 private:
  std::unique_ptr<xir::Tensor> input_ = fixed("in", {2, 3}, 1);
  std::unique_ptr<xir::Tensor> output_ = fixed("out", {2, 3}, 2);
  std::pair<vart::TensorBuffer*, vart::TensorBuffer*> job_;
};

TEST(VartRunner, GetsOurMemoryInPlaceInBatchesOfItsOwnSize) {
  const auto theirs = std::make_shared<Negator>();
  const auto runner = Runner::create(
      {.inputs = {codes_desc(3)}, .steps = {{from_vart(theirs), {"codes"}}}}, Device::open("cpu"));
  EXPECT_EQ(*runner->get_output_tensors()[0], codes_desc(3, 2).with_name("out"));

  std::array<Codes, 3> items{{{1, 2, 3}, {4, 5, 6}, {7, 8, 9}}};
  std::vector<std::uint64_t> addresses(items.size());
  std::ranges::transform(items, addresses.begin(),
                         [](Codes& item) { return reinterpret_cast<std::uint64_t>(item.data()); });
  const auto apart = TensorBuffer::create_unowned_device_tensor_buffer(
      runner->get_input_tensors()[0], addresses.data(), 3);
  runner->run({apart.get()}, runner->get_outputs());
  EXPECT_EQ(contents(*runner->get_outputs()[0]), (Codes{-1, -2, -3, -4, -5, -6, -7, -8, -9}));
  EXPECT_EQ(theirs->batches, (std::vector{2, 1}));
  EXPECT_EQ(theirs->addresses, addresses);
  EXPECT_EQ(runner->statistics().bytes_staged, 0U);
}

TEST(VartRunner, StandsBetweenConversionsOnSim) {
  const auto theirs = std::make_shared<Negator>();
  const auto runner = Runner::create(
      {.inputs = {TensorDesc("floats", {1, 3}, DType::float32)},
       .steps = {{Op("convert", Fields().set("dtype", "int8").set("fix_point", 1)),
                  {"floats"},
                  {"codes"}},
                 {from_vart(theirs), {"codes"}},
                 {Op("convert", Fields().set("dtype", "float32")), {"out"}, {"result"}}}},
      Device::open("sim"));
  std::ranges::copy(Floats{1, -3, 0.5F}, runner->get_inputs()[0]->write<float>().begin());
  theirs->next_status = 3;
  EXPECT_REFUSED(runner->run(runner->get_inputs(), runner->get_outputs()), device, "status 3");
  runner->wait(runner->execute_async(runner->get_inputs(), runner->get_outputs()).first);
  EXPECT_TRUE(
      std::ranges::equal(runner->get_outputs()[0]->read<float>(), Floats{-0.5F, 1.5F, -0.25F}));
}

TEST(VartRunner, SaysWhatItsInputShouldHaveBeen) {
  auto theirs = std::make_shared<Negator>();
  std::optional<Op> op = from_vart(std::move(theirs));
  const char* wanted = "'in' takes int8 [2, 3], fix_point 1";
  EXPECT_REFUSED(op->describe_outputs({codes_desc(2, 4)}), invalid_argument, wanted, "fix_point 4");
  EXPECT_REFUSED(op->describe_outputs({{"x", {2, 3}, DType::float32}}), invalid_argument, wanted);
  EXPECT_REFUSED(op->describe_outputs({{"x", {2, 4}, DType::int8}}), invalid_argument, wanted);
  EXPECT_REFUSED(op->describe_outputs({}), invalid_argument, "takes 1 inputs");
  EXPECT_REFUSED(from_vart(nullptr), invalid_argument, "null");

  const std::string saved = Pipeline{.steps = {{*op}}}.to_json();
  op.reset();
  EXPECT_REFUSED(Pipeline::from_json(saved), invalid_argument, "is gone", "the op 'vart'");
}

/// An xmodel of one ReLU, marked as compiled for the runners of these modes.
std::string write_xmodel(const std::map<std::string, std::string>& runners) {
  const auto graph = xir::Graph::create("graph");
  auto attributes = xir::Attrs::create();
  attributes->set_attr<std::vector<int>>("shape", {1, 4, 4, 3});
  attributes->set_attr<std::string>("data_type", "FLOAT32");
  xir::Op* data = graph->add_op("in", "data", std::move(attributes), {});
  xir::Op* relu = graph->add_op("relu", "relu", xir::Attrs::create(), {{"input", {data}}});
  graph->get_root_subgraph()->create_children();
  xir::Subgraph* subgraph = graph->get_leaf_subgraph(relu);
  subgraph->set_attr<std::string>("device", "DPU");
  if (!runners.empty()) subgraph->set_attr("runner", runners);
  std::string path = testing::TempDir() + "relu.xmodel";
  graph->serialize(path);
  return path;
}

TEST(VartModel, RunsOnVartsDummyRunner) {
  const Fields fields = Fields().set("model", write_xmodel({{"run", "libvart-dummy-runner.so"}}));
  const Pipeline pipeline{.steps = {{Op("vart", fields)}}};
  const std::array runners{Runner::create(pipeline, Device::open("cpu")),
                           Runner::create(pipeline, Device::open("cpu"))};
  for (const auto& runner : runners) {
    // The dummy's batch is 3, whatever the model's.
    const TensorDesc desc = TensorDesc("in", {3, 4, 4, 3}, DType::float32).with_layout("NHWC");
    EXPECT_EQ(*runner->get_input_tensors().at(0), desc);
    EXPECT_EQ(*runner->get_output_tensors().at(0), desc.with_name("relu"));
    runner->get_inputs()[0]->fill_bytes(0);
    EXPECT_EQ(
        runner->wait(runner->execute_async(runner->get_inputs(), runner->get_outputs()).first), 0);
  }
}

TEST(VartModel, ThrowsWhereVartWouldEndTheProcess) {
  const auto model = [](const std::string& path) { return Fields().set("model", path); };
  EXPECT_REFUSED(Op("vart", model("missing.xmodel")), io, "missing.xmodel", "No such file");
  EXPECT_REFUSED(Op("vart", model(write_xmodel({}))), invalid_argument, "not compiled");

  const std::string path =
      write_xmodel({{"run", "libabsent.so"}, {"ref", "libvart-cpu-runner.so"}});
  EXPECT_REFUSED(Op("vart", model(path)), unavailable, "libabsent.so", "'library'");
  EXPECT_REFUSED(Op("vart", model(path).set("library", "libxir.so")), unavailable,
                 "create_runner_with_attrs");
  EXPECT_REFUSED(Op("vart", model(path).set("mode", "sim")), invalid_argument, "ref, run");
  EXPECT_REFUSED(Op("vart", model(path).set("subgraph", "x")), invalid_argument, "subgraph_relu");
  EXPECT_NO_THROW(Op("vart", model(path).set("library", "libvart-dummy-runner.so")));

  std::filesystem::resize_file(path, std::filesystem::file_size(path) / 2);
  EXPECT_REFUSED(Op("vart", model(path)), invalid_argument, "not a whole xmodel");
  std::ofstream(path) << "";
  EXPECT_REFUSED(Op("vart", model(path)), invalid_argument, "not a whole xmodel");
}

TEST(VartModel, SaysThatThereIsNoDpu) {
  if (std::filesystem::exists("/dev/dpu") || detail::has_pcie_xrt_driver() ||
      std::filesystem::exists("/sys/bus/platform/drivers/zocl-drm"))
    GTEST_SKIP() << "there may be one";
  EXPECT_REFUSED(
      Op("vart", Fields().set("model", write_xmodel({{"run", "libvart-dpu-runner.so"}}))),
      unavailable, "no DPU");
}

}  // namespace
}  // namespace tbuf
