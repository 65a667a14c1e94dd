// The ops on a stand-in for VART's DPU runner, and batches of buffers that sync as its own do.
#include <cstring>

#include "tbuf/interop/vart.hpp"
#include "tests/backends/phys/checks.h"
#include "tests/doubles/phys/drivers.h"
#include "tests/doubles/vart/dpu.h"
#include "tests/doubles/xrt/layer.h"
#include "tests/support/refusal.h"

namespace tbuf::phys_test {
namespace {

using doubles::Dpu;
using doubles::DpuModel;

void copy_by_pointers(std::uint64_t to, std::uint64_t from, std::uint64_t size) {
  std::memcpy(reinterpret_cast<void*>(to), reinterpret_cast<const void*>(from), size);
}

std::vector<TensorDesc> dpu_inputs(std::int64_t batch) {
  return {{"left", {batch, 100}, DType::uint8}, {"right", {batch, 60}, DType::uint8}};
}

/// Fills the inputs, runs a job, and expects each output to be its input.
void expect_copied(Runner& runner, const std::vector<TensorBuffer*>& inputs,
                   const std::vector<TensorBuffer*>& outputs) {
  static unsigned seed = 0;
  std::vector<Bytes> sent;
  for (TensorBuffer* input : inputs) {
    store(*input, sent.emplace_back(pattern(input->get_tensor()->get_data_size(), ++seed)));
  }
  runner.wait(runner.execute_async(inputs, outputs).first);
  for (std::size_t i = 0; i < outputs.size(); ++i) EXPECT_EQ(load(*outputs[i]), sent[i]) << i;
}

void expect_copied(Runner& runner) {
  expect_copied(runner, runner.get_inputs(), runner.get_outputs());
}

/// Each device shows a missing sync: sim reports it, and the others have a cache that nothing
/// snoops.
class DpuOp : public testing::TestWithParam<std::string> {
 protected:
  static constexpr std::uint64_t base = 0x70000000;

  std::byte* reach(std::uint64_t address, std::uint64_t size) {
    if (GetParam() == "sim") return reinterpret_cast<std::byte*>(address);
    if (GetParam().starts_with("xrt")) return xrt_layer::card_bytes(0, address, size).data();
    return reinterpret_cast<std::byte*>(&driver.memory()[address - base]);
  }

  Op make_op(int right_register = 1) {
    dpu = std::make_shared<Dpu>(
        [this](auto to, auto from, auto size) {
          std::memcpy(reach(to, size), reach(from, size), size);
        },
        right_register);
    return from_vart(dpu, *DpuModel().subgraph,
                     Fields().set("addresses", GetParam() == "sim" ? "sim" : "auto"));
  }

  std::unique_ptr<Runner> make_runner(std::int64_t batch, int right_register = 1) {
    return Runner::create(
        {.inputs = dpu_inputs(batch), .steps = {{make_op(right_register), {"left", "right"}}}},
        device);
  }

  ~DpuOp() override { EXPECT_EQ(dpu->host_items, 0); }

  const xrt_layer::Machine machine{{xrt_layer::Board::zynq}, xrt_layer::Release::v2_16};
  doubles::SystemTree tree;
  doubles::UDmaBuf driver{tree, "udmabuf0", base, 1 << 20};
  const Device device = Device::open(GetParam());
  std::shared_ptr<Dpu> dpu;
};
INSTANTIATE_TEST_SUITE_P(Devices, DpuOp,
                         testing::Values("sim", "phys:udmabuf0", "xrt:0?cacheable=1"));

TEST_P(DpuOp, UsesTheRunnersOwnBuffersInPlaceAtAnyBatch) {
  const auto runner = make_runner(-1);
  for (const std::int64_t batch : {1, 5, 0, 2}) {
    runner->set_input_shape("left", {batch, 100});
    runner->set_input_shape("right", {batch, 60});
    expect_copied(*runner);
  }
  EXPECT_EQ(dpu->physical_items, 8);
  EXPECT_EQ(runner->statistics().bytes_staged, 0U);
}

TEST_P(DpuOp, StagesBuffersThatDoNotShareTheirRegistersBase) {
  const auto runner = make_runner(2);
  const Buffer first = TensorBuffer::create(*runner->get_output_tensors()[0], device);
  const Buffer second = TensorBuffer::create(*runner->get_output_tensors()[1], device);
  expect_copied(*runner);
  const Bytes earlier_result = load(*runner->get_outputs()[0]);
  expect_copied(*runner, runner->get_inputs(), {first.get(), second.get()});
  EXPECT_EQ(load(*runner->get_outputs()[0]), earlier_result);
  EXPECT_EQ(runner->statistics().bytes_staged, 320U);
  EXPECT_THAT(runner->statistics().tensors.back().remedy, testing::HasSubstr("one base address"));

  const Buffer on_host = TensorBuffer::create(dpu_inputs(2)[0], Device::open("cpu"));
  expect_copied(*runner, {on_host.get(), runner->get_inputs()[1]}, runner->get_outputs());
  EXPECT_EQ(runner->statistics().bytes_staged, 640U);
}

TEST_P(DpuOp, UsesACallersBuffersInPlaceWhereTheyLieAsTheModelSays) {
  const auto runner = make_runner(1, 3);
  const Buffer block = create(device, 256);
  const Buffer left = TensorBuffer::create(dpu_inputs(1)[0], device, MemoryKind::device);
  const Buffer right = TensorBuffer::create(dpu_inputs(1)[1], device);
  const Buffer first = block->view(dpu_inputs(1)[0], 96);
  const std::uint64_t address = block->data_phy().first + 16;
  const Buffer second = TensorBuffer::create_unowned_device_tensor_buffer(
      runner->get_output_tensors()[1], &address, 1);
  expect_copied(*runner, {left.get(), right.get()}, {first.get(), second.get()});
  EXPECT_EQ(runner->statistics().bytes_staged, 0U);
}

TEST_P(DpuOp, LetsAConversionWriteIntoItsBlock) {
  const Op to_bytes("convert", Fields().set("dtype", "uint8"));
  const auto runner =
      Runner::create({.inputs = {TensorDesc("floats", {2, 100}, DType::float32), dpu_inputs(2)[1]},
                      .steps = {{to_bytes, {"floats"}, {"left"}}, {make_op(), {"left", "right"}}}},
                     device);
  std::ranges::fill(runner->get_inputs()[0]->write<float>(), 7.0F);
  runner->get_inputs()[1]->fill_bytes(9);
  runner->run(runner->get_inputs(), runner->get_outputs());
  EXPECT_EQ(load(*runner->get_outputs()[0]), Bytes(200, 7));
  EXPECT_EQ(load(*runner->get_outputs()[1]), Bytes(120, 9));
  EXPECT_EQ(runner->statistics().bytes_staged, 0U);
}

TEST(DpuAddresses, AreHostPointersWhereADpuCouldNotUseOthers) {
  const doubles::SystemTree tree;
  const doubles::UDmaBuf driver(tree, "udmabuf0", 0x70000000, 1 << 20);
  for (const auto& [uri, context_type, addresses] : {std::tuple{"cpu", "INTERFACE", "auto"},
                                                     {"sim", "INTERFACE", "auto"},
                                                     {"phys:dmabuf", "INTERFACE", "auto"},
                                                     {"phys:udmabuf0", "DATA", "auto"},
                                                     {"phys:udmabuf0", "INTERFACE", "host"},
                                                     {"phys:udmabuf0", "INTERFACE", "sim"}}) {
    const auto dpu = std::make_shared<Dpu>(nullptr);
    const Op op =
        from_vart(dpu, *DpuModel(context_type).subgraph, Fields().set("addresses", addresses));
    expect_copied(*Runner::create({.steps = {{op}}}, Device::open(uri)));
    EXPECT_EQ(dpu->host_items, 2) << uri << ' ' << context_type << ' ' << addresses;
  }
  EXPECT_REFUSED(from_vart(std::make_shared<Dpu>(nullptr), *DpuModel().subgraph,
                           Fields().set("addresses", "bus")),
                 invalid_argument, "auto, host or sim");
}

TEST(DpuAddresses, AnImportedDmaBufHasNoneAndIsStaged) {
  const doubles::SystemTree tree;
  doubles::UDmaBuf driver(tree, "udmabuf0", 0, 1 << 20);
  const auto at = [&](std::uint64_t address) {
    return reinterpret_cast<std::uint64_t>(&driver.memory()[address]);
  };
  const auto dpu = std::make_shared<Dpu>(
      [&](auto to, auto from, auto size) { copy_by_pointers(at(to), at(from), size); }, 3);
  const auto runner = Runner::create({.steps = {{from_vart(dpu, *DpuModel().subgraph)}}},
                                     Device::open("phys:udmabuf0"));
  const doubles::DmaBuf camera(4096);
  const Buffer frame = import_as(Type::dma_buf, camera.file.get(), 200, runner->get_device())
                           ->view(dpu_inputs(2)[0]);
  expect_copied(*runner, {frame.get(), runner->get_inputs()[1]}, runner->get_outputs());
  EXPECT_EQ(dpu->physical_items, 2);
  EXPECT_EQ(runner->statistics().bytes_staged, 200U);
}

TEST(DpuAddresses, TheOpVartReadsTheRegistersFromItsModel) {
  const std::string path = testing::TempDir() + "registers.xmodel";
  DpuModel().graph->serialize(path);
  const Op op(
      "vart",
      Fields()
          .set("model", path)
          .set("addresses", "sim")
          .set("library",
               std::filesystem::absolute("tests/doubles/vart/libvart-test-dpu.so").string()));
  const std::array runners{Runner::create({.steps = {{op}}}, Device::open("sim")),
                           Runner::create({.steps = {{op}}}, Device::open("sim"))};
  for (const auto& runner : runners) {
    const std::vector<TensorBuffer*>& outputs = runner->get_outputs();
    EXPECT_EQ(outputs[0]->data_phy({1, 0}).first - outputs[1]->data_phy({1, 0}).first, 96 - 16);
    expect_copied(*runner);
    EXPECT_EQ(runner->statistics().bytes_staged, 0U);
  }
}

/// As TensorBufferExtImpHostPhy on a Zynq: each item is cached memory of its own, a sync takes its
/// range in every item, and a copy syncs one.
class DpuBuffer : public vart::TensorBufferExt {
 public:
  static constexpr std::size_t items = 4;
  static constexpr std::size_t item_size = 128;
  static constexpr std::size_t pitch = 4096;

  explicit DpuBuffer(const xir::Tensor* tensor) : TensorBufferExt(tensor) {}

  location_t get_location() const override { return location_t::HOST_PHY; }
  vart::XclBo get_xcl_bo(int /*item*/) const override { return {}; }

  std::pair<std::uint64_t, std::size_t> data(const std::vector<std::int32_t> index) override {
    return {reinterpret_cast<std::uint64_t>(host_.data()) + data_phy(index).first, item_size};
  }
  std::pair<std::uint64_t, std::size_t> data_phy(const std::vector<std::int32_t> index) override {
    return {index[0] * pitch, item_size};
  }

  void sync_for_read(std::uint64_t offset, std::size_t size) override {
    for (std::size_t item = 0; item < items; ++item) bytes.invalidate(item * pitch + offset, size);
  }
  void sync_for_write(std::uint64_t offset, std::size_t size) override {
    for (std::size_t item = 0; item < items; ++item) bytes.clean(item * pitch + offset, size);
  }

  void copy_to_host(std::size_t item, void* to, std::size_t size, std::size_t offset) override {
    bytes.invalidate(item * pitch + offset, size);
    std::memcpy(to, host_.data() + item * pitch + offset, size);
  }
  void copy_from_host(std::size_t item, const void* from, std::size_t size,
                      std::size_t offset) override {
    std::memcpy(host_.data() + item * pitch + offset, from, size);
    bytes.clean(item * pitch + offset, size);
  }

 private:
  doubles::DmaBuf pages_{items * pitch};
  const posix::Mapping host_{pages_.file, 0, items* pitch};

 public:
  doubles::CachedMemory& bytes = pages_.bytes;
};

class DpuBatch : public testing::Test {
 protected:
  const TensorDesc desc{"batch", {DpuBuffer::items, DpuBuffer::item_size}, DType::uint8};
  const std::unique_ptr<xir::Tensor> tensor = to_vart(desc);
  DpuBuffer theirs{tensor.get()};
};

TEST_F(DpuBatch, AScopeOnOneItemKeepsWhatIsBeingWrittenToAnother) {
  const Buffer on_sim = TensorBuffer::create(desc, Device::open("sim"));
  on_sim->fill_bytes(0);
  const auto lent = to_vart(*on_sim);
  for (vart::TensorBuffer* buffer : {static_cast<vart::TensorBuffer*>(&theirs), lent.get()}) {
    const Buffer ours = from_vart(*buffer);
    {
      const auto written = ours->write<std::uint8_t>(0, 128);
      std::ranges::fill(written, 1);
      ours->modify<std::uint8_t>(128, 128)[0] += 2;
    }
    EXPECT_EQ(copy_of(ours->read<std::uint8_t>(127, 3)), (Bytes{1, 2, 0}));
  }
}

TEST_F(DpuBatch, AWholeCopySyncsEachItemOnce) {
  const Buffer ours = from_vart(theirs);
  store(*ours, pattern(512));
  EXPECT_EQ(std::exchange(theirs.bytes.lines_maintained, 0), 512 / 64);
  EXPECT_EQ(theirs.bytes.memory()[3 * DpuBuffer::pitch], pattern(512)[384]);
  theirs.bytes.memory()[DpuBuffer::pitch] = 0;
  EXPECT_EQ(load(*ours)[128], 0);
  EXPECT_EQ(theirs.bytes.lines_maintained, 512 / 64);
}

}  // namespace
}  // namespace tbuf::phys_test
