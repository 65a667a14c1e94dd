#include <tbuf/abi/op_adapter.h>

#include <numeric>
#include <sstream>

#include "tests/everyday/suite.h"

namespace tbuf::everyday {
namespace {

EVERYDAY_SUITE(BufferManagers);

/// Adds two float32 tensors of one shape.
struct Add {
  static constexpr const char* name = "everyday_add";
  static constexpr const char* version = "1";
  static constexpr std::uint32_t flags = TBUF_OP_CONTIGUOUS;

  explicit Add(const plugin::FieldReader&) {}

  void describe_outputs(plugin::Tensors inputs, const plugin::TensorList& outputs) {
    if (inputs[0]->shape[0] != inputs[1]->shape[0]) {
      throw Error(ErrorCode::invalid_argument, "the batches differ");
    }
    outputs.add(*inputs[0]);
  }

  void enqueue(const plugin::Call& call) {
    for (std::int64_t i = 0; i < plugin::element_count(call.input(0).tensor()); ++i) {
      call.output(0).item<float>(0)[i] =
          call.input(0).item<float>(0)[i] + call.input(1).item<float>(0)[i];
    }
  }
};

TensorDesc floats(const std::string& name, const Shape& shape) {
  return {name, shape, DType::float32};
}

std::unique_ptr<Runner> adder(const Shape& shape, const Device& device) {
  [[maybe_unused]] static const bool registered = (register_op(plugin::op_creator<Add>()), true);
  return Runner::create({.inputs = {floats("a", shape), floats("b", shape)},
                         .steps = {{Op(Add::name), {"a", "b"}, {"sum"}}}},
                        device);
}

std::span<float> host(const BufferManager& buffers, const std::string& name) {
  return {static_cast<float*>(buffers.get_host_buffer(name)), buffers.size(name) / sizeof(float)};
}

std::uintptr_t number(const void* pointer) { return reinterpret_cast<std::uintptr_t>(pointer); }

TEST_P(BufferManagers, ListAlignedBindingsInputsFirst) {
  const BufferManager buffers(
      {floats("a", {3}), floats("none", {0, 4}), floats("large", {300'000})},
      {{"nibbles", {3}, DType::int4}}, device);
  const std::vector<void*>& bindings = buffers.get_device_bindings();
  EXPECT_THAT(
      bindings,
      ElementsAre(buffers.get_device_buffer("a"), buffers.get_device_buffer("none"),
                  buffers.get_device_buffer("large"), buffers.get_device_buffer("nibbles")));
  for (const void* binding : bindings)
    EXPECT_TRUE(binding != nullptr && number(binding) % 256 == 0);
  EXPECT_EQ(number(bindings[0]), buffers.get_inputs()[0]->device_address().first);
  EXPECT_THAT((std::vector{buffers.size("a"), buffers.size("none"), buffers.size("nibbles")}),
              ElementsAre(12, 0, 2));
  // Host memory of the device's own is what a backend pins.
  EXPECT_EQ(buffers.get_host_tensor("a").get_device(), device);
  EXPECT_EQ(buffers.get_host_tensor("a").get_location(), TensorBuffer::location_t::HOST_VIRT);
}

TEST_P(BufferManagers, RefuseUnknownAndRepeatedNames) {
  const BufferManager buffers({floats("image", {1})}, {floats("scores", {1})}, device);
  EXPECT_REFUSED(buffers.size("imgae"), invalid_argument, "'imgae'", "'image', 'scores'");
  EXPECT_REFUSED(buffers.get_host_buffer(""), invalid_argument, "'image', 'scores'");
  EXPECT_REFUSED(BufferManager({floats("x", {1})}, {floats("x", {1})}, device), invalid_argument,
                 "'x'");
}

TEST_P(BufferManagers, MoveSmallInputsInOneTransfer) {
  std::vector<TensorDesc> inputs;
  inputs.reserve(32);
  for (int i = 0; i < 32; ++i)
    inputs.push_back(floats(std::to_string(i), {i % 2 == 0 ? i + 1 : -1}));
  BufferManager buffers(inputs, {}, device);
  for (int i = 0; i < 32; ++i) {
    buffers.set_shape(std::to_string(i), {i + 1});
    std::ranges::fill(host(buffers, std::to_string(i)), i);
  }
  const std::uint64_t before = device.statistics().transfers;
  buffers.copy_input_to_device();
  EXPECT_EQ(device.statistics().transfers - before, device == cpu ? 0 : 1);
  for (int i = 0; i < 32; ++i) {
    EXPECT_EQ(contents<float>(*buffers.get_inputs()[i]), std::vector<float>(i + 1, i));
  }
}

TEST_P(BufferManagers, FeedARunnerAndThenAllocateNothing) {
  for (const std::int64_t size : {3, 300'000}) {
    const auto runner = adder({1, size}, device);
    BufferManager buffers(*runner);
    const Stream stream(device);
    std::uint64_t warm = 0;
    for (int round = 0; round < 4; ++round) {
      if (round == 2) warm = device.statistics().allocations;
      host(buffers, "a").back() = 10;
      host(buffers, "b").back() = static_cast<float>(round);
      if (round % 2 == 0) {
        buffers.copy_input_to_device();
        runner->run(buffers.get_inputs(), buffers.get_outputs());
        buffers.copy_output_to_host();
      } else {
        buffers.copy_input_to_device_async(stream);
        runner->execute_async(buffers.get_inputs(), buffers.get_outputs(), stream);
        buffers.copy_output_to_host_async(stream);
        stream.synchronize();
      }
      EXPECT_EQ(host(buffers, "sum").back(), 10 + round);
    }
    EXPECT_EQ(device.statistics().allocations, warm);
  }
}

TEST_P(BufferManagers, RefuseDynamicShapesUntilSetAndReuseCapacity) {
  BufferManager buffers({floats("x", {-1, 3}), floats("fixed", {1})}, {floats("y", {1, 3, -1, -1})},
                        device);
  EXPECT_REFUSED(buffers.size("x"), invalid_argument, "'x'", "[-1, 3]", "set_shape");
  EXPECT_REFUSED(buffers.copy_input_to_device(), invalid_argument, "'x'");
  EXPECT_REFUSED(buffers.get_host_buffer("y"), invalid_argument, "'y'", "[1, 3, -1, -1]");
  const std::span<float> fixed = host(buffers, "fixed");
  fixed[0] = 5;

  for (const std::int64_t most : {5, 500'000}) {
    buffers.set_shape("x", {2, 3});
    EXPECT_EQ(buffers.size("x"), 24);
    buffers.set_shape("x", {most, 3});
    EXPECT_EQ(buffers.size("x"), most * 12);
    void* const address = buffers.get_device_buffer("x");
    const std::uint64_t allocations = device.statistics().allocations;
    buffers.set_shape("x", {1, 3});
    EXPECT_EQ(buffers.size("x"), 12);
    EXPECT_EQ(buffers.get_device_buffer("x"), address);
    EXPECT_EQ(device.statistics().allocations, allocations);

    std::ranges::fill(host(buffers, "x"), most);
    buffers.copy_input_to_device();
    EXPECT_THAT(contents<float>(buffers.get_device_tensor("x")), ElementsAre(most, most, most));
  }
  EXPECT_EQ(host(buffers, "fixed").data(), fixed.data());
  EXPECT_THAT(contents<float>(buffers.get_device_tensor("fixed")), ElementsAre(5));

  for (const Shape& wrong :
       {Shape{2, 4}, Shape{-1, 3}, Shape{6}, Shape{std::int64_t{1} << 60, 3}}) {
    EXPECT_REFUSED(buffers.set_shape("x", wrong), invalid_argument, "'x'");
    EXPECT_EQ(buffers.size("x"), 12);
  }
}

TEST_P(BufferManagers, OutputsFollowARunnersInputs) {
  const auto runner = adder({-1, 2}, device);
  BufferManager buffers(*runner);
  for (const std::int64_t batch : {2, 5, 0, 1}) {
    buffers.set_shape("a", {batch, 2});
    EXPECT_REFUSED(buffers.get_outputs(), invalid_argument,
                   batch == 2 ? "dynamic" : "the batches differ");
    buffers.set_shape("b", {batch, 2});
    std::ranges::fill(host(buffers, "a"), 1);
    std::ranges::fill(host(buffers, "b"), batch);
    buffers.copy_input_to_device();
    runner->run(buffers.get_inputs(), buffers.get_outputs());
    buffers.copy_output_to_host();
    EXPECT_EQ(contents<float>(buffers.get_host_tensor("sum")),
              std::vector<float>(batch * 2, batch + 1));
  }
  EXPECT_REFUSED(buffers.set_shape("sum", {3, 2}), invalid_argument, "inputs");
}

TEST_P(BufferManagers, PadVectorisedFormats) {
  const TensorDesc plain = floats("x", {1, 13, 2, 1});
  std::vector<float> values(26);
  std::iota(values.begin(), values.end(), 1);
  // Where element (0, 12, 1, 0), which is 26, lies.
  for (const auto& [format, size, place] :
       {std::tuple{Format::chw32, 256, 44}, {Format::chw4, 128, 28}, {Format::hwc8, 128, 28}}) {
    BufferManager buffers({plain.with_format(format)}, {}, device);
    EXPECT_EQ(buffers.size("x"), size);
    TensorBuffer::copy_tensor_buffer(TensorBuffer::wrap_host(plain, values.data()).get(),
                                     &buffers.get_host_tensor("x"));
    buffers.copy_input_to_device();
    const std::vector<float> stored = contents<float>(buffers.get_device_tensor("x"));
    EXPECT_EQ(stored[place], 26);
    EXPECT_EQ(std::ranges::count(stored, 0), size / 4 - 26);
    const auto back = TensorBuffer::create(plain, cpu);
    TensorBuffer::copy_tensor_buffer(&buffers.get_device_tensor("x"), back.get());
    EXPECT_EQ(contents<float>(*back), values);
  }
}

TEST_P(BufferManagers, BindForeignMemoryAndNeverCopyOverIt) {
  const auto runner = adder({1, 2}, device);
  BufferManager buffers(*runner);
  const std::vector<float> values{10, 20};
  const Tensor frame = Tensor::from_data(values.data(), {1, 2}, DType::float32, device);
  const ByteBuffer result(64, device);
  buffers.set_binding(
      "a", Tensor::from_data_reference(frame.ptr(), {2}, DType::float32, device).buffer().get());
  buffers.set_binding("sum", result.view().get());
  EXPECT_THAT(buffers.get_device_bindings(), ElementsAre(frame.ptr(), testing::_, result.data()));

  const auto run = [&] {
    std::ranges::fill(host(buffers, "a"), 5);
    std::ranges::fill(host(buffers, "b"), 1);
    buffers.copy_input_to_device();
    runner->run(buffers.get_inputs(), buffers.get_outputs());
    buffers.copy_output_to_host();
    return contents<float>(buffers.get_host_tensor("sum"));
  };
  EXPECT_THAT(run(), ElementsAre(11, 21));
  EXPECT_EQ(contents<float>(*result.view())[1], 21);
  buffers.set_binding("a", nullptr);
  EXPECT_THAT(run(), ElementsAre(6, 6));
  EXPECT_EQ(contents<float>(frame), values);
}

TEST_P(BufferManagers, RefuseForeignMemoryThatDoesNotFit) {
  BufferManager buffers({floats("x", {-1})}, {}, device);
  buffers.set_shape("x", {4});
  void* const own = buffers.get_device_buffer("x");
  const auto bind = [&](const Tensor& tensor) { buffers.set_binding("x", tensor.buffer().get()); };
  EXPECT_REFUSED(bind(Tensor({3}, DType::float32, device)), invalid_argument, "16 bytes", "12");
  EXPECT_REFUSED(bind(Tensor({4}, DType::int32, device)), invalid_argument, "dtypes differ");
  EXPECT_REFUSED(bind(Tensor({4}, DType::float32, device == cpu ? Device::open("sim") : cpu)),
                 invalid_argument, device.uri() + " addresses");
  const Tensor roomy({8}, DType::float32, device);
  if (device.backend() == "cuda" || device.backend() == "sim") {
    EXPECT_REFUSED(bind(Tensor(roomy.buffer()->view(floats("odd", {4}), 4))), invalid_argument,
                   "256");
  }
  EXPECT_EQ(buffers.get_device_buffer("x"), own);

  bind(roomy);
  buffers.set_shape("x", {8});
  EXPECT_REFUSED(buffers.set_shape("x", {9}), invalid_argument, "36 bytes", "32");
  EXPECT_EQ(buffers.size("x"), 32);
}

TEST_P(BufferManagers, DumpAndPrint) {
  const BufferManager buffers(
      {TensorDesc("x", {1, 2, 1, 2}, DType::int8).with_format(Format::chw4)}, {}, device);
  Tensor(buffers.get_host_tensor("x")).arange();
  std::ostringstream dump;
  buffers.dump_buffer(dump, "x");
  EXPECT_EQ(dump.str(), "'x' int8 [1, 2, 1, 2] as chw4\n0 1\n2 3\n");
  std::ostringstream stored;
  BufferManager::print<std::int8_t>(stored, buffers.get_host_buffer("x"), buffers.size("x"), 4);
  EXPECT_EQ(stored.str(), "0 2 0 0\n1 3 0 0\n");
  EXPECT_REFUSED(BufferManager::print<float>(stored, buffers.get_host_buffer("x"), 6, 1),
                 invalid_argument, "6 bytes as float32");
}

}  // namespace
}  // namespace tbuf::everyday
