#include <ert.h>

#include <cstring>
#include <thread>

#include "tbuf/interop/xrt.hpp"
#include "tests/backends/xrt/fixture.h"

namespace tbuf::xrt_test {
namespace {

using testing::ElementsAre;
using xrt_layer::counters;

Fields kernel(const char* name, const char* inputs, const char* outputs) {
  return Fields()
      .set("xclbin", xclbin_path())
      .set("kernel", name)
      .set("inputs", inputs)
      .set("outputs", outputs);
}

Fields axpy() {
  return kernel("axpy", "x, y", "sum").set("a.value", 2).set("count.value", "x.elements");
}

Fields shift(int delta = 1) {
  return kernel("shift", "in", "out").set("delta.value", delta).set("count.value", "out.bytes");
}

Fields tally() {
  return kernel("tally", "bytes", "counts")
      .set("count.value", "bytes.shape[1]")
      .set("counts.dtype", "uint32")
      .set("counts.shape", std::array{-1, 256})
      .set("per_item", true);
}

std::unique_ptr<Runner> runner_of(const Fields& fields, const std::vector<TensorDesc>& inputs,
                                  const char* uri = "xrt:0") {
  Pipeline pipeline{.inputs = inputs, .steps = {{Op("xrt_kernel", fields), {}, {"result"}}}};
  for (const TensorDesc& input : inputs) pipeline.steps[0].inputs.push_back(input.get_name());
  return Runner::create(pipeline, Device::open(uri));
}

const TensorDesc x_desc("first", {1, 3}, DType::float32);
const TensorDesc y_desc("second", {1, 3}, DType::float32);

TEST(XrtKernel, PutsEachArgumentInItsBank) {
  for (const char* uri : {"xrt:0", "xrt:0?bank=1", "xrt:1"}) {
    const auto runner = runner_of(axpy(), {x_desc, y_desc}, uri);
    const std::vector<TensorBuffer*>& inputs = runner->get_inputs();
    TensorBuffer* sum = runner->get_outputs()[0];
    EXPECT_THAT((std::array{bank_of(*inputs[0]), bank_of(*inputs[1]), bank_of(*sum)}),
                ElementsAre(0, 1, 1));
    std::ranges::copy(std::array{1.0F, 2.0F, 3.0F}, inputs[0]->write<float>().begin());
    std::ranges::copy(std::array{0.5F, 0.0F, -6.0F}, inputs[1]->write<float>().begin());
    runner->run(inputs, {sum});
    EXPECT_THAT(sum->read<float>(), ElementsAre(2.5F, 4.0F, 0.0F));
    EXPECT_EQ(runner->statistics().bytes_staged, 0U);
  }
}

TEST(XrtKernel, StagesHostBuffersIntoTheirBanks) {
  std::array<float, 3> x{1, 2, 3};
  std::array<float, 3> y{10, 20, 30};
  std::array<float, 3> sum{};
  runner_of(axpy(), {x_desc, y_desc})
      ->run({TensorBuffer::wrap_host(x_desc, x.data()).get(),
             TensorBuffer::wrap_host(y_desc, y.data()).get()},
            {TensorBuffer::wrap_host(x_desc, sum.data()).get()});
  EXPECT_THAT(sum, ElementsAre(12, 24, 36));
}

TEST(XrtKernel, NamesBothBanksOfAMisplacedBuffer) {
  const auto runner = runner_of(axpy(), {x_desc, y_desc});
  const auto misplaced = TensorBuffer::create(y_desc, Device::open("xrt:0?bank=0"));
  const auto bare =
      TensorBuffer::wrap_device(y_desc, misplaced->data_phy().first, runner->get_device());
  const std::uint64_t runs = counters().kernel_runs;
  for (TensorBuffer* y : {misplaced.get(), bare.get()}) {
    EXPECT_REFUSED(runner->run({runner->get_inputs()[0], y}, runner->get_outputs()),
                   invalid_argument, "'second' is in bank 0 (DDR[0])", "argument 'y'",
                   "wired to bank 1 (DDR[1])", "?bank=1");
  }
  EXPECT_EQ(counters().kernel_runs, runs);
}

TEST(XrtKernel, PicksTheComputeUnitThatReachesTheBuffers) {
  const auto runner = runner_of(shift(-3), {bytes_desc(100)});
  for (const char* uri : {"xrt:0", "xrt:0?bank=1", "xrt:0"}) {
    const auto in = filled(Bytes(100, 10), Device::open(uri));
    const auto out = filled(Bytes(300, 0), Device::open(uri), MemoryKind::device);
    runner->run({in.get()}, {out->view(bytes_desc(100), 150).get()});
    Bytes expected(300, 0);
    std::fill_n(expected.begin() + 150, 100, 7);
    EXPECT_EQ(fetch(*out), expected);
  }
  EXPECT_EQ(runner->statistics().bytes_staged, 0U);
  EXPECT_EQ(bank_of(*runner_of(shift(), {bytes_desc(1)}, "xrt:0?bank=1")->get_inputs()[0]), 1U);
  EXPECT_EQ(
      bank_of(
          *runner_of(shift().set("kernel", "shift:{shift_2}"), {bytes_desc(1)})->get_inputs()[0]),
      1U);
}

TEST(XrtKernel, SeesOnlyWhatWasSynced) {
  const auto runner = runner_of(shift(), {bytes_desc(4)});
  const auto in = filled(Bytes(4, 1), runner->get_device());
  std::ranges::fill(on_host(*in), 50);
  runner->run({in.get()}, runner->get_outputs());
  EXPECT_EQ(fetch(*runner->get_outputs()[0]), Bytes(4, 2));
  in->sync_for_write();
  runner->run({in.get()}, runner->get_outputs());
  EXPECT_EQ(fetch(*runner->get_outputs()[0]), Bytes(4, 51));
}

TEST(XrtKernel, GetsUnownedAddressesAsTheyAre) {
  const TensorDesc desc("items", {2, 4}, DType::uint8);
  const auto runner = runner_of(shift().set("per_item", true), {desc});
  const xrt::device card = to_xrt(runner->get_device());
  std::array objects{xrt::bo(card, 4, 0), xrt::bo(card, 4, 0)};
  std::array<std::uint64_t, 2> addresses{};
  for (std::size_t i = 0; i < 2; ++i) {
    objects[i].write(pattern(4, 10 * i).data());
    objects[i].sync(XCL_BO_SYNC_BO_TO_DEVICE);
    addresses[i] = objects[i].address();
  }
  const auto unowned = TensorBuffer::create_unowned_device_tensor_buffer(
      runner->get_input_tensors()[0], addresses.data(), 2);
  runner->run({unowned.get()}, runner->get_outputs());
  EXPECT_EQ(fetch(*runner->get_outputs()[0]), (Bytes{1, 2, 3, 4, 11, 12, 13, 14}));
  EXPECT_EQ(runner->statistics().bytes_staged, 0U);

  const auto whole = runner_of(shift(), {desc});
  EXPECT_REFUSED(whole->run({unowned.get()}, whole->get_outputs()), unsupported, "apart",
                 "per_item");
}

TEST(XrtKernel, FollowsDynamicShapesIntoHostMemory) {
  const auto runner = runner_of(tally(), {TensorDesc("text", {-1, -1}, DType::uint8)});
  runner->set_input_shape("text", {2, 3});
  runner->get_inputs()[0]->copy_from_host(0, "aabccc", 6, 0);
  runner->run(runner->get_inputs(), runner->get_outputs());
  TensorBuffer* result = runner->get_outputs()[0];
  EXPECT_THAT(result->get_tensor()->get_shape(), ElementsAre(2, 256));
  EXPECT_EQ(to_xrt(*result).get_flags(), xrt::bo::flags::host_only);
  EXPECT_THAT(result->read<std::uint32_t>('a', 3), ElementsAre(2, 1, 0));
  EXPECT_THAT(result->read<std::uint32_t>(256 + 'a', 3), ElementsAre(0, 0, 3));

  const std::uint64_t runs = counters().kernel_runs;
  runner->set_input_shape("text", {0, 3});
  runner->run(runner->get_inputs(), runner->get_outputs());
  EXPECT_EQ(counters().kernel_runs, runs);
}

TEST(XrtKernel, ChainsKernelsThatAreWiredToDifferentBanks) {
  const Op first("xrt_kernel", shift(1).set("kernel", "shift:{shift_1}"));
  const Op second("xrt_kernel", shift(10).set("kernel", "shift:{shift_2}"));
  const auto runner = Runner::create(
      {.inputs = {bytes_desc(100)},
       .steps = {{first, {"bytes"}, {"a"}}, {second, {"a"}, {"b"}}, {second, {"bytes"}, {"c"}}},
       .outputs = {"b", "c"}},
      Device::open("xrt:0"));
  runner->get_inputs()[0]->fill_bytes(5);
  runner->run(runner->get_inputs(), runner->get_outputs());
  EXPECT_EQ(fetch(*runner->get_outputs()[0]), Bytes(100, 16));
  EXPECT_EQ(fetch(*runner->get_outputs()[1]), Bytes(100, 15));
  EXPECT_EQ(runner->statistics().bytes_staged, 200U);
  EXPECT_THAT(runner->statistics().tensors[0].remedy, testing::HasSubstr("banks"));
}

TEST(XrtKernel, TakesTheXclbinAndScalarsAsBytes) {
  const std::string xclbin = xrt_layer::make_xclbin();
  const std::array<std::int32_t, 1> delta{9};
  const Fields fields = shift()
                            .set("xclbin", std::as_bytes(std::span(xclbin)))
                            .set("delta.value", std::as_bytes(std::span(delta)))
                            .set("out.fix_point", 3);
  const auto runner = runner_of(Fields::from_json(fields.to_json()), {bytes_desc(2)});
  runner->run({filled({1, 2}, runner->get_device()).get()}, runner->get_outputs());
  EXPECT_EQ(fetch(*runner->get_outputs()[0]), (Bytes{10, 11}));
  EXPECT_EQ(runner->get_output_tensors()[0]->get_quantization(), Quantization::fix_point(3));
}

TEST(XrtKernel, RunnersOnTwoThreadsKeepTheirOwnResults) {
  const auto work = [](int delta) {
    const auto runner = runner_of(shift(delta), {bytes_desc(70)});
    for (int round = 0; round < 100; ++round) {
      runner->get_inputs()[0]->fill_bytes(round);
      runner->wait(runner->execute_async(runner->get_inputs(), runner->get_outputs()).first);
      ASSERT_EQ(fetch(*runner->get_outputs()[0]), Bytes(70, round + delta));
    }
  };
  const std::jthread other(work, 1);
  work(100);
}

TEST(XrtKernel, ReportsAFailedRunAndGoesOn) {
  const auto runner = runner_of(shift().set("timeout_ms", 250), {bytes_desc(4)});
  const auto run = [&] { runner->run(runner->get_inputs(), runner->get_outputs()); };
  runner->get_inputs()[0]->fill_bytes(1);
  xrt_layer::fail_next_run(ERT_CMD_STATE_TIMEOUT);
  EXPECT_REFUSED(run(), device, "250 ms", "timeout_ms");
  xrt_layer::fail_next_run(ERT_CMD_STATE_ERROR);
  EXPECT_REFUSED(run(), device, "shift:{shift_1} failed", "dmesg");
  run();
  EXPECT_EQ(fetch(*runner->get_outputs()[0]), Bytes(4, 2));
}

TEST(XrtKernel, KeepsTheMemoryOfAKernelThatTimedOut) {
  for (const char* uri : {"xrt:0?bank=1", "xrt:0?bank=1&pool=1M"}) {
    const Device device = Device::open(uri);
    {
      const auto runner = runner_of(shift().set("timeout_ms", 1), {bytes_desc(64)}, uri);
      runner->get_inputs()[0]->fill_bytes(1);
      xrt_layer::fail_next_run(ERT_CMD_STATE_TIMEOUT);
      EXPECT_REFUSED(runner->run(runner->get_inputs(), runner->get_outputs()), device, "is kept");
    }
    const std::array later{filled(Bytes(64, 7), device), filled(Bytes(64, 7), device)};
    xrt_layer::finish_hung_run();
    for (const auto& buffer : later) EXPECT_EQ(fetch(*buffer), Bytes(64, 7)) << uri;
  }
}

TEST(XrtKernel, PassesBuffersAsObjectsWhereXrtHasOne) {
  const auto runner = runner_of(shift(), {bytes_desc(4)});
  const auto in = filled(pattern(100), runner->get_device());
  const auto hidden = filled(Bytes(100), runner->get_device(), MemoryKind::device);
  for (const auto& [offset, objects] : {std::pair{0, 2U}, {10, 1U}}) {
    const std::uint64_t before = counters().object_arguments;
    const auto out = hidden->view(bytes_desc(4), offset);
    runner->run({in->view(bytes_desc(4), offset).get()}, {out.get()});
    EXPECT_EQ(counters().object_arguments - before, objects);
    EXPECT_EQ(fetch(*out), pattern(4, offset + 1));
  }
}

TEST(XrtKernel, TakesThePortsOfAZynqForOneBank) {
  const xrt_layer::Machine machine({xrt_layer::Board::zynq}, xrt_layer::Release::v2_16);
  const Fields fields =
      shift().set("xclbin", write_file("zynq.xclbin", xrt_layer::make_xclbin(1, true)));
  const Op first("xrt_kernel", Fields(fields).set("kernel", "shift:{shift_1}"));
  const Op second("xrt_kernel", Fields(fields).set("kernel", "shift:{shift_2}"));
  for (const char* uri : {"xrt:0", "xrt:0?bank=1&cacheable=1", "xrt:0?bank=2"}) {
    const auto runner = Runner::create(
        {.inputs = {bytes_desc(9)}, .steps = {{first, {"bytes"}, {"a"}}, {second, {"a"}, {"b"}}}},
        Device::open(uri));
    runner->run({filled(pattern(9), runner->get_device()).get()}, runner->get_outputs());
    EXPECT_EQ(fetch(*runner->get_outputs()[0]), pattern(9, 2));
    EXPECT_EQ(runner->statistics().bytes_staged, 0U) << uri;
  }
}

TEST(XrtKernel, RefusesFieldsThatDoNotFitTheKernel) {
  const auto make = [](const Fields& fields) { runner_of(fields, {bytes_desc(4)}); };
  EXPECT_REFUSED(make(shift().set("kernel", "shiftt")), invalid_argument, "axpy, shift, tally");
  EXPECT_REFUSED(make(shift().set("kernel", "shift:{x}")), invalid_argument, "shift:shift_1");
  EXPECT_REFUSED(make(shift().set("inputs", "input")), invalid_argument, "'input'", "in, out");
  EXPECT_REFUSED(make(shift().set("inputs", "")), invalid_argument, "'in' once");
  EXPECT_REFUSED(make(shift().set("inputs", "in out")), invalid_argument, "'out' once");
  EXPECT_REFUSED(make(kernel("shift", "in", "out")), invalid_argument, "'delta.value'");
  EXPECT_REFUSED(make(shift().set("detla.value", 1)), invalid_argument, "detla", "delta.value");
  EXPECT_REFUSED(make(shift(32768)), out_of_range, "16-bit short", "32768");
  EXPECT_REFUSED(make(shift().set("delta.value", 1.5)), out_of_range, "1.5");
  EXPECT_REFUSED(make(shift().set("count.value", -1)), out_of_range, "unsigned long");
  EXPECT_REFUSED(make(shift().set("count.value", "in.size")), invalid_argument, ".elements");
  EXPECT_REFUSED(make(shift().set("out.dtype", "float")), invalid_argument, "float32");
  EXPECT_REFUSED(make(shift().set("out.shape", std::array{1, 1, -1})), invalid_argument, "axis 2");
  EXPECT_REFUSED(make(axpy()), invalid_argument, "names 2", "gives 1");
  EXPECT_REFUSED(runner_of(shift(), {bytes_desc(4)}, "cpu"), unsupported, "xrt_kernel", "xrt");
}

}  // namespace
}  // namespace tbuf::xrt_test
