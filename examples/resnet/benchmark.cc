// The time that tensorbuf adds to plain ONNX Runtime, on the model of export.py and one thread.
// It fails if their results differ by a bit. The ways take turns, so that all meet the same noise.
#include <tbuf/tbuf.h>

#include <algorithm>
#include <cstdio>
#include <ctime>
#include <functional>

#include "ops/onnxruntime/library.h"

namespace {

namespace ort = tbuf::onnxruntime;
using tbuf::TensorBuffer;
using tbuf::TensorDesc;

/// ONNX Runtime's C API alone, on memory that is allocated once.
class Plain {
 public:
  explicit Plain(const char* model) {
    const auto options = ort::make<OrtSessionOptions>(ort::api().CreateSessionOptions);
    ort::check(ort::api().SetIntraOpNumThreads(options.get(), 1));
    session_ =
        ort::make<OrtSession>(ort::api().CreateSession, ort::environment(), model, options.get());
  }

  void run(std::span<float> image, std::span<float> logits) const {
    const char* input_name = "image";
    const char* output_name = "logits";
    const auto input = wrap(image, {1, 3, 224, 224});
    const auto output = wrap(logits, {1, 1000});
    const OrtValue* inputs = input.get();
    OrtValue* outputs = output.get();
    ort::check(ort::api().Run(session_.get(), nullptr, &input_name, &inputs, 1, &output_name, 1,
                              &outputs));
  }

 private:
  ort::Owned<OrtValue> wrap(std::span<float> values,
                            std::initializer_list<std::int64_t> shape) const {
    return ort::make<OrtValue>(ort::api().CreateTensorWithDataAsOrtValue, memory_.get(),
                               values.data(), values.size_bytes(), shape.begin(), shape.size(),
                               ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT);
  }

  ort::Owned<OrtMemoryInfo> memory_ = ort::make<OrtMemoryInfo>(
      ort::api().CreateCpuMemoryInfo, OrtDeviceAllocator, OrtMemTypeDefault);
  ort::Owned<OrtSession> session_;
};

/// Of the whole process, so that work on other threads counts and other programs do not.
double processor_milliseconds(const std::function<void()>& work) {
  const std::clock_t start = std::clock();
  work();
  return 1000.0 * static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
}

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

void race(const char* name, int rounds, const std::function<void()>& plain,
          const std::function<void()>& ours) {
  std::vector<double> times;
  std::vector<double> ratios;
  for (int round = 0; round < rounds; ++round) {
    const double before = processor_milliseconds(plain);
    const double between = processor_milliseconds(ours) + processor_milliseconds(ours);
    const double around = before + processor_milliseconds(plain);
    times.push_back(around / 2);
    ratios.push_back(between / around);
  }
  std::printf("%-28s %+.2f%% on %.2f ms\n", name, 100 * (median(ratios) - 1), median(times));
}

}  // namespace

int main(int argc, char** argv) try {
  const int rounds = argc == 3 ? static_cast<int>(std::strtol(argv[2], nullptr, 10)) : 100;
  if (argc < 2 || argc > 3 || rounds < 1) {
    std::fputs("usage: benchmark resnet18.onnx [ROUNDS]\n", stderr);
    return 2;
  }
  const tbuf::Device cpu = tbuf::Device::open("cpu");
  const tbuf::Op network("onnxruntime", tbuf::Fields().set("model", argv[1]).set("threads", 1));
  const auto runner = tbuf::Runner::create({.steps = {{network}}}, cpu);
  const auto picture = TensorBuffer::create(
      TensorDesc("picture", {1, 224, 224, 3}, tbuf::DType::uint8).with_layout("NHWC"), cpu);
  std::ranges::generate(picture->write<std::uint8_t>(),
                        [count = 0]() mutable { return ++count % 251; });

  std::vector<float> image(3 * 224 * 224);
  const auto input = TensorBuffer::wrap_host(
      TensorDesc("image", {1, 3, 224, 224}, tbuf::DType::float32).with_layout("NCHW"),
      image.data());
  const tbuf::CopyOptions normalise{.mean = {124, 116, 104}, .stddev = {58, 57, 57}};
  const auto convert = [&] {
    TensorBuffer::copy_tensor_buffer(picture.get(), input.get(), normalise);
  };
  const auto run = [&] { runner->run({input.get()}, runner->get_outputs()); };

  const Plain engine(argv[1]);
  std::vector<float> logits(1000);
  const auto plain = [&] { engine.run(image, logits); };

  convert();
  run();
  plain();
  if (!std::ranges::equal(runner->get_outputs()[0]->read<float>(), logits)) {
    throw std::runtime_error("the results differ");
  }
  race("Runner", rounds, plain, run);
  race("converting copy and Runner", rounds, plain, [&] {
    convert();
    run();
  });
  const Plain twin(argv[1]);
  race("control: a second session", rounds, plain, [&] { twin.run(image, logits); });
} catch (const std::exception& error) {
  std::fprintf(stderr, "benchmark: %s\n", error.what());
  return 1;
}
