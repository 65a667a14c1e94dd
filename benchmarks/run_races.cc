// A blocking run of a Relu on a few values, which leaves only the cost of running anything.
#include <tbuf/abi/op_adapter.h>
#include <tbuf/tbuf.h>

#include <array>
#include <stdexcept>

#include "benchmarks/race.h"
#include "ops/onnxruntime/library.h"

namespace tbuf::bench {
namespace {

using Values = std::array<float, 4>;
constexpr std::array<std::int64_t, 2> shape{1, std::tuple_size_v<Values>};
constexpr int calls = 1'000;

struct Relu {
  static constexpr const char* name = "relu";
  static constexpr const char* version = "1";

  explicit Relu(const plugin::FieldReader&) {}

  void describe_outputs(plugin::Tensors inputs, const plugin::TensorList& outputs) {
    outputs.add(*inputs[0]);
  }

  void enqueue(const plugin::Call& call) {
    const auto* from = call.input(0).item<const float>(0);
    std::transform(from, from + plugin::element_count(call.input(0).tensor()),
                   call.output(0).item<float>(0), [](float x) { return std::max(x, 0.0F); });
  }
};

struct Tensors {
  Values input{-1, 2, -3, 4};
  Values output{};
};

Contender our_relu(const std::shared_ptr<Tensors>& tensors) {
  const TensorDesc desc("x", {shape.begin(), shape.end()}, DType::float32);
  const std::shared_ptr runner = Runner::create(
      {.inputs = {desc}, .steps = {{Op(Relu::name), {"x"}, {"y"}}}}, Device::open("cpu"));
  const std::shared_ptr input = TensorBuffer::wrap_host(desc, tensors->input.data());
  const std::shared_ptr output = TensorBuffer::wrap_host(desc, tensors->output.data());
  return repeating("tensorbuf", calls,
                   [tensors, runner, input, output, inputs = std::vector{input.get()},
                    outputs = std::vector{output.get()}](int) { runner->run(inputs, outputs); });
}

// Protocol Buffers' encoding, for the numbers and lengths below 128 that this model has.
std::string field(int number, int value) {
  return {static_cast<char>(number << 3), static_cast<char>(value)};
}

std::string field(int number, const std::string& bytes) {
  return std::string{static_cast<char>(number << 3 | 2), static_cast<char>(bytes.size())} + bytes;
}

/// The numbers are those of onnx.proto's fields.
std::string relu_model() {
  const std::string dimensions = field(1, field(1, shape[0])) + field(1, field(1, shape[1]));
  const std::string type =
      field(2, field(1, field(1, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT) + field(2, dimensions)));
  const std::string node = field(1, "x") + field(2, "y") + field(4, "Relu");
  const std::string graph = field(1, node) + field(2, "relu") + field(11, field(1, "x") + type) +
                            field(12, field(1, "y") + type);
  constexpr int ir_version = 8;
  constexpr int opset = 14;
  return field(1, ir_version) + field(7, graph) + field(8, field(2, opset));
}

Contender onnxruntime_relu(const std::shared_ptr<Tensors>& tensors) {
  using onnxruntime::check;
  using onnxruntime::make;
  const OrtApi& api = onnxruntime::api();
  const auto options = make<OrtSessionOptions>(api.CreateSessionOptions);
  check(api.SetIntraOpNumThreads(options.get(), 1));
  const std::string model = relu_model();
  const std::shared_ptr session =
      make<OrtSession>(api.CreateSessionFromArray, onnxruntime::environment(), model.data(),
                       model.size(), options.get());
  const auto memory =
      make<OrtMemoryInfo>(api.CreateCpuMemoryInfo, OrtDeviceAllocator, OrtMemTypeDefault);
  const auto wrap = [&](Values& values) {
    return make<OrtValue>(api.CreateTensorWithDataAsOrtValue, memory.get(), values.data(),
                          sizeof values, shape.data(), shape.size(),
                          ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT);
  };
  const std::shared_ptr binding = make<OrtIoBinding>(api.CreateIoBinding, session.get());
  check(api.BindInput(binding.get(), "x", wrap(tensors->input).get()));
  check(api.BindOutput(binding.get(), "y", wrap(tensors->output).get()));
  const std::shared_ptr<OrtRunOptions> run_options(
      onnxruntime::ask<OrtRunOptions*>(api.CreateRunOptions), api.ReleaseRunOptions);
  return repeating("ONNX Runtime", calls, [&api, tensors, session, binding, run_options](int) {
    check(api.RunWithBinding(session.get(), run_options.get(), binding.get()));
  });
}

}  // namespace

void add_run_races() {
  register_op(plugin::op_creator<Relu>());
  add_race("call/run", [] {
    const auto tensors = std::make_shared<Tensors>();
    std::vector contenders{our_relu(tensors), onnxruntime_relu(tensors)};
    for (const Contender& contender : contenders) {
      tensors->output.fill(-1);
      contender.run();
      if (tensors->output != Values{0, 2, 0, 4}) {
        throw std::runtime_error(contender.name + " gives a wrong Relu");
      }
    }
    return contenders;
  });
}

}  // namespace tbuf::bench
