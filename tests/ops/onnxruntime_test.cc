// The op `onnxruntime`, on the real library that TBUF_ONNXRUNTIME names.
#include <gtest/gtest.h>

#include <cmath>
#include <cstring>
#include <fstream>
#include <map>
#include <thread>

#include "tbuf/tbuf.h"
#include "tests/ops/onnx_files.h"
#include "tests/support/refusal.h"

namespace tbuf {
namespace {

namespace fs = std::filesystem;
using onnx_files::make_model;
using Buffer = std::unique_ptr<TensorBuffer>;
using Numbers = std::vector<double>;
using Shape = std::vector<std::int64_t>;

constexpr DType float32 = DType::float32;

Fields fields_of(const std::string& model) {
  return Fields().set("model", std::as_bytes(std::span(model))).set("threads", 1);
}

Fields sum() {
  return fields_of(make_model({{"a", float32, {"batch", 3}}, {"b", float32, {"batch", 3}}},
                              {{"Add", {"a", "b"}, "sum"}}, {{"sum", float32, {"batch", 3}}}));
}

Numbers numbers_in(TensorBuffer& buffer) {
  Numbers numbers(buffer.get_tensor()->get_element_num());
  const TensorDesc desc = buffer.get_tensor()->with_dtype(DType::float64);
  TensorBuffer::copy_tensor_buffer(&buffer, TensorBuffer::wrap_host(desc, numbers.data()).get());
  return numbers;
}

/// Within a thousandth, or a millionth of the tensor's largest value.
bool are_close(const Numbers& got, const Numbers& wanted) {
  double largest = 1;
  for (const double number : wanted) {
    if (std::isfinite(number)) largest = std::max(largest, std::abs(number));
  }
  return std::ranges::equal(got, wanted, [&](double value, double reference) {
    if (!std::isfinite(reference))
      return value == reference || (std::isnan(value) && std::isnan(reference));
    return std::abs(value - reference) <= 1e-3 * std::abs(reference) + 1e-6 * largest;
  });
}

/// Null if the model's reference outputs are a fair test.
const char* why_unusable(const std::string& name) {
  const auto has = [&](const char* part) { return name.find(part) != name.npos; };
  if (has("bernoulli") || (has("training_dropout") && !has("zero_ratio"))) return "are random";
  if (has("BFLOAT16")) return "store bfloat16 as uint16";
  if ((has("downsample_scales") && has("align_corners")) || has("maxunpool_export_with_output")) {
    return "differ in plain ONNX Runtime too";
  }
  return nullptr;
}

class OnnxRuntime : public testing::TestWithParam<const char*> {
 protected:
  std::unique_ptr<Runner> runner_of(const Fields& fields) const {
    return Runner::create({.steps = {{Op("onnxruntime", fields)}}}, device);
  }

  Buffer holding(const Shape& shape, const Numbers& numbers, DType dtype = float32) const {
    const TensorDesc desc("given", shape, DType::float64);
    Buffer buffer = TensorBuffer::create(desc.with_dtype(dtype), device);
    TensorBuffer::copy_tensor_buffer(TensorBuffer::wrap_host(desc, numbers.data()).get(),
                                     buffer.get());
    return buffer;
  }

  void expect_reference_outputs(Runner& runner, const fs::path& folder) const {
    const auto read = [&](const std::string& role, std::size_t index) {
      const auto [desc, bytes] =
          onnx_files::read_tensor(folder / (role + std::to_string(index) + ".pb"));
      Buffer buffer = TensorBuffer::create(desc, device);
      buffer->copy_from_host(0, bytes.data(), bytes.size(), 0);
      return buffer;
    };
    std::vector<Buffer> owned;
    std::vector<TensorBuffer*> inputs;
    while (inputs.size() < runner.get_input_tensors().size()) {
      inputs.push_back(owned.emplace_back(read("input_", inputs.size())).get());
    }
    runner.run(inputs, runner.get_outputs());
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      EXPECT_EQ(runner.statistics().tensors[i].bytes_staged, 0U);
    }
    for (std::size_t i = 0; i < runner.get_outputs().size(); ++i) {
      TensorBuffer& got = *runner.get_outputs()[i];
      const Buffer wanted = read("output_", i);
      EXPECT_EQ(got.get_tensor()->with_name("").to_string(),
                wanted->get_tensor()->with_name("").to_string());
      EXPECT_TRUE(are_close(numbers_in(got), numbers_in(*wanted))) << "output " << i;
    }
  }

  const Device device = Device::open(GetParam());
};

INSTANTIATE_TEST_SUITE_P(On, OnnxRuntime, testing::Values("cpu", "sim"),
                         [](const auto& info) { return info.param; });

TEST_P(OnnxRuntime, MatchesTheReferenceOutputsOfOnnxsTestData) {
  std::map<std::string, int> tally;
  for (const auto& entry : fs::recursive_directory_iterator("/usr/share/libonnx-testdata/data")) {
    if (entry.path().filename() != "model.onnx") continue;
    const fs::path folder = entry.path().parent_path();
    SCOPED_TRACE(folder);
    if (const char* reason = why_unusable(folder.filename())) {
      ++tally[reason];
      continue;
    }
    std::unique_ptr<Runner> runner;
    try {
      runner = runner_of(Fields().set("model", entry.path().string()).set("threads", 1));
    } catch (const Error& error) {
      const bool is_engines = std::strstr(error.what(), "cannot load the model") != nullptr;
      EXPECT_TRUE(is_engines || error.code() == ErrorCode::unsupported) << error.what();
      ++tally[is_engines ? "ONNX Runtime cannot load" : "have strings, sequences or optionals"];
      continue;
    }
    const std::size_t ports = runner->get_input_tensors().size() + runner->get_outputs().size();
    if (std::cmp_not_equal(ports,
                           std::distance(fs::directory_iterator(folder / "test_data_set_0"), {}))) {
      ++tally["have strings, sequences or optionals"];
      continue;
    }
    EXPECT_NO_THROW(expect_reference_outputs(*runner, folder / "test_data_set_0"));
    ++tally["compared"];
  }
  for (const auto& [outcome, count] : tally) std::cout << count << ' ' << outcome << '\n';
  EXPECT_GE(tally["compared"], 940);
}

TEST_P(OnnxRuntime, TakesItsInputsAndOutputsFromTheModel) {
  const auto runner = runner_of(sum());
  ASSERT_EQ(runner->get_input_tensors().size(), 2U);
  EXPECT_EQ(*runner->get_input_tensors()[1], TensorDesc("b", {-1, 3}, float32));
  EXPECT_EQ(*runner->get_output_tensors().at(0), TensorDesc("sum", {-1, 3}, float32));
}

TEST_P(OnnxRuntime, WritesIntoTheCallersBufferAtEachBatchSize) {
  const auto runner = runner_of(sum());
  for (const std::int64_t batch : {2, 5, 0, 1}) {
    const Buffer a = holding({batch, 3}, Numbers(batch * 3, batch));
    const Buffer b = holding({batch, 3}, Numbers(batch * 3, 0.5));
    const Buffer result = holding({batch, 3}, Numbers(batch * 3));
    const std::uint64_t allocations = device.statistics().allocations;
    runner->run({a.get(), b.get()}, {result.get()});
    EXPECT_EQ(device.statistics().allocations, allocations);
    EXPECT_EQ(numbers_in(*result), Numbers(batch * 3, batch + 0.5));
  }
  EXPECT_EQ(runner->statistics().bytes_staged, 0U);
}

TEST_P(OnnxRuntime, GathersBatchItemsThatLieApart) {
  const auto runner = runner_of(sum());
  const std::array items{holding({1, 3}, {1, 2, 3}), holding({1, 3}, {4, 5, 6})};
  const Buffer apart = TensorBuffer::from_items(std::array{items[1].get(), items[0].get()});
  runner->run({apart.get(), holding({2, 3}, Numbers(6, 10)).get()}, runner->get_outputs());
  EXPECT_EQ(numbers_in(*runner->get_outputs()[0]), (Numbers{14, 15, 16, 11, 12, 13}));
  EXPECT_EQ(runner->statistics().bytes_staged, 24U);
}

TEST_P(OnnxRuntime, SizesAnOutputThatDependsOnTheData) {
  const auto runner = runner_of(fields_of(
      make_model({{"x", float32, {4}}}, {{"NonZero", {"x"}, "where"}, {"Neg", {"x"}, "negated"}},
                 {{"where", DType::int64, {1, "found"}}, {"negated", float32, {4}}})));
  for (const auto& [x, where] : std::vector<std::pair<Numbers, Numbers>>{
           {{0, 7, 0, 7}, {1, 3}}, {{1, 1, 1, 1}, {0, 1, 2, 3}}, {{0, 0, 0, 0}, {}}}) {
    const Buffer input = holding({4}, x);
    runner->wait(runner->execute_async({input.get()}, runner->get_outputs()).first);
    TensorBuffer& result = *runner->get_outputs()[0];
    EXPECT_EQ(result.get_tensor()->get_shape(), (Shape{1, std::ssize(where)}));
    EXPECT_EQ(numbers_in(result), where);
    EXPECT_EQ(numbers_in(*runner->get_outputs()[1])[1], -x[1]);
  }
}

// Exporters let people give an output's axes the names of the input's, whatever their sizes.
TEST_P(OnnxRuntime, RunsAModelThatMisnamesItsOutputsSizes) {
  const Fields fields =
      fields_of(make_model({{"x", float32, {"height", "width"}}}, {{"Transpose", {"x"}, "y"}},
                           {{"y", float32, {"height", "width"}}}));
  const Buffer square = holding({2, 2}, {1, 2, 3, 4});
  const Buffer x = holding({2, 3}, {1, 2, 3, 4, 5, 6});
  const Numbers transposed{1, 4, 2, 5, 3, 6};
  for (const bool is_trusting : {true, false}) {
    for (const bool is_queued : {true, false}) {
      const auto runner = runner_of(Fields(fields).set("trust_shapes", is_trusting));
      const auto run = [&](const Buffer& input, TensorBuffer* output) {
        if (is_queued) runner->execute_async({input.get()}, {output});
        if (!is_queued) runner->run({input.get()}, {output});
        output->sync_for_read();  // It waits for the job, which may give it another shape.
        return numbers_in(*output);
      };
      TensorBuffer* const own = runner->get_outputs()[0];
      for (int round = 0; round < 2; ++round) {
        EXPECT_EQ(run(square, own), (Numbers{1, 3, 2, 4}));
        EXPECT_EQ(run(x, own), transposed);
        EXPECT_EQ(own->get_tensor()->get_shape(), (Shape{3, 2}));
        EXPECT_EQ(run(x, holding({3, 2}, Numbers(6)).get()), transposed);
      }
      EXPECT_REFUSED(runner->run({x.get()}, {holding({2, 3}, Numbers(6)).get()}), invalid_argument,
                     "'y' float32 [3, 2]", "[2, 3]");
    }
  }
}

TEST_P(OnnxRuntime, CorrectsAFixedSizeThatDependsOnTheData) {
  const auto runner = runner_of(fields_of(make_model(
      {{"x", float32, {4}}}, {{"NonZero", {"x"}, "where"}}, {{"where", DType::int64, {1, 4}}})));
  const auto where = [&](const Numbers& x) {
    const Buffer input = holding({4}, x);
    runner->wait(runner->execute_async({input.get()}, runner->get_outputs()).first);
    return numbers_in(*runner->get_outputs()[0]);
  };
  // Once a shape has been right, work may be queued behind the output, which then cannot move.
  EXPECT_EQ(where({1, 1, 1, 1}), (Numbers{0, 1, 2, 3}));
  EXPECT_REFUSED(where({0, 1, 0, 2}), invalid_argument, "[1, 2]", "[1, 4]", "queue it again");
  EXPECT_EQ(where({0, 1, 0, 2}), (Numbers{1, 3}));
  EXPECT_EQ(where({0, 0, 3, 0}), (Numbers{2}));

  const auto clone = runner->clone();
  for (const Numbers& x : {Numbers{1, 1, 1, 1}, Numbers{0, 1, 0, 2}}) {
    clone->run({holding({4}, x).get()}, clone->get_outputs());
  }
  EXPECT_EQ(numbers_in(*clone->get_outputs()[0]), (Numbers{1, 3}));
}

TEST_P(OnnxRuntime, KeepsItsOwnOutputWhereItIsIfTheModelIsRight) {
  const auto runner = runner_of(sum());
  for (const char* name : {"a", "b"}) runner->set_input_shape(name, {2, 3});
  for (TensorBuffer* input : runner->get_inputs()) input->fill(1);
  const std::uint64_t address = runner->get_outputs()[0]->data().first;
  runner->run(runner->get_inputs(), runner->get_outputs());
  runner->wait(runner->execute_async(runner->get_inputs(), runner->get_outputs()).first);
  EXPECT_EQ(runner->get_outputs()[0]->data().first, address);
  EXPECT_EQ(numbers_in(*runner->get_outputs()[0]), Numbers(6, 2));
  EXPECT_EQ(runner->statistics().bytes_staged, 0U);
}

TEST_P(OnnxRuntime, TakesAnyRankWhereTheModelGivesNoneAndNoFieldDoes) {
  Fields fields =
      fields_of(make_model({{"x", float32, {}}}, {{"Neg", {"x"}, "y"}}, {{"y", float32, {}}}));
  const auto runner = runner_of(fields);
  for (const Shape& shape : {Shape{2}, Shape{1, 2, 1}}) {
    runner->set_input_shape("x", shape);
    runner->get_inputs()[0]->fill(3);
    runner->run(runner->get_inputs(), runner->get_outputs());
    EXPECT_EQ(runner->get_outputs()[0]->get_tensor()->get_shape(), shape);
    EXPECT_EQ(numbers_in(*runner->get_outputs()[0]), (Numbers{-3, -3}));
  }
  const auto told = runner_of(fields.set("x.shape", -1).set("y.shape", -1));
  EXPECT_EQ(*told->get_output_tensors()[0], TensorDesc("y", {-1}, float32));
  EXPECT_REFUSED(told->evaluate({runner->get_inputs()[0]}), invalid_argument, "'x' float32 [-1]");
}

TEST_P(OnnxRuntime, CopiesAnOutputThatIsTheInputItself) {
  const auto runner = runner_of(fields_of(
      make_model({{"x", float32, {2}}}, {{"Identity", {"x"}, "y"}}, {{"y", float32, {2}}})));
  runner->run({holding({2}, {3, 4}).get()}, runner->get_outputs());
  EXPECT_EQ(numbers_in(*runner->get_outputs()[0]), (Numbers{3, 4}));
}

TEST_P(OnnxRuntime, FollowsAConversionInASavedPipeline) {
  const Pipeline pipeline{
      .inputs = {TensorDesc("bytes", {-1, 3}, DType::uint8)},
      .steps = {{Op("convert", Fields().set("dtype", "float32")), {"bytes"}, {"floats"}},
                {Op("onnxruntime", sum()), {"floats", "floats"}}}};
  const auto runner = Runner::create(Pipeline::from_json(pipeline.to_json()), device);
  runner->run({holding({1, 3}, {1, 2, 200}, DType::uint8).get()}, runner->get_outputs());
  EXPECT_EQ(numbers_in(*runner->get_outputs()[0]), (Numbers{2, 4, 400}));
}

TEST_P(OnnxRuntime, RunnersOfOneOpKeepTheirOwnResultsOnTwoThreads) {
  const Pipeline pipeline{.steps = {{Op("onnxruntime", sum())}}};
  const auto work = [&](double first) {
    const auto runner = Runner::create(pipeline, device);
    for (int round = 0; round < 200; ++round) {
      const Buffer input = holding({1, 3}, Numbers(3, first + round));
      runner->run({input.get(), input.get()}, runner->get_outputs());
      ASSERT_EQ(numbers_in(*runner->get_outputs()[0]), Numbers(3, 2 * (first + round)));
    }
  };
  const std::jthread other(work, 1000);
  work(0);
}

TEST_P(OnnxRuntime, SaysWhatAnInputShouldHaveBeen) {
  const auto runner = runner_of(sum());
  const Buffer good = holding({2, 3}, Numbers(6, 1));
  const auto run = [&](const Buffer& b) {
    runner->run({good.get(), b.get()}, runner->get_outputs());
  };
  EXPECT_REFUSED(run(holding({2, 4}, Numbers(8))), invalid_argument, "'b' float32 [-1, 3]",
                 "[2, 4]");
  EXPECT_REFUSED(run(holding({2, 3}, Numbers(6), DType::int32)), invalid_argument, "float32",
                 "int32");
  EXPECT_REFUSED(run(holding({3, 3}, Numbers(9))), device, "the model rejected",
                 "'b' float32 [3, 3]", "Add");
  run(good);
  EXPECT_EQ(numbers_in(*runner->get_outputs()[0]), Numbers(6, 2));

  const Op op("onnxruntime", sum());
  const TensorDesc frame("frame", {1, 3}, DType::uint8);
  EXPECT_REFUSED(op.describe_outputs({frame}), invalid_argument, "2 inputs ('a', 'b')");
  EXPECT_REFUSED(op.describe_outputs({frame, frame}), invalid_argument,
                 "'a' takes float32 [batch, 3], and 'frame' is uint8 [1, 3]");
}

TEST_P(OnnxRuntime, RefusesWhatIsNoModelAndFieldsThatItLacks) {
  const std::string text = testing::TempDir() + "text.onnx";
  std::ofstream(text) << "version https://git-lfs";
  const auto from_file = [&](const std::string& path) { runner_of(Fields().set("model", path)); };
  EXPECT_REFUSED(from_file(text), invalid_argument, "cannot load the model", "text.onnx");
  EXPECT_REFUSED(from_file("missing.onnx"), io, "missing.onnx", "No such file");
  EXPECT_REFUSED(from_file(testing::TempDir()), io, "directory");
  EXPECT_REFUSED(runner_of({}), invalid_argument, "'model' is missing");
  EXPECT_REFUSED(runner_of(sum().set("thread", 1)), invalid_argument, "'thread'", "threads");
  EXPECT_REFUSED(runner_of(sum().set("threads", -1)), invalid_argument, "0 to 4096");
  EXPECT_REFUSED(runner_of(sum().set("a.shape", 0.5)), invalid_argument, "'a.shape'");
  EXPECT_REFUSED(runner_of(sum().set("provider", "npu")), invalid_argument, "tensorrt");
  EXPECT_REFUSED(runner_of(sum().set("provider", "cuda")), unsupported, "run it on cuda");
}

}  // namespace
}  // namespace tbuf
