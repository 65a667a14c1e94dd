// Ops made from lambdas.
#include <algorithm>
#include <numeric>

#include "tbuf/run/function_op.h"
#include "tests/everyday/suite.h"

namespace tbuf::everyday {
namespace {

class FunctionOps : public OnEachDevice {
 protected:
  using Reals = std::vector<float>;
  using Descs = std::vector<TensorDesc>;

  FunctionOps() { store(*input, Reals{1, -2, 3, -4}); }

  std::unique_ptr<Runner> runner_of(const Op& op) const {
    return Runner::create({{x.with_shape({-1, 2})}, {{op, {"x"}}}}, device);
  }

  const TensorDesc x{"x", {2, 2}, DType::float32};
  const std::unique_ptr<TensorBuffer> input = TensorBuffer::create(x, device);
};

INSTANTIATE_TEST_SUITE_P(On, FunctionOps, testing::ValuesIn(device_uris()), device_label);

TEST_P(FunctionOps, TakeSpansOfAllItemsHoweverTheyLie) {
  const auto runner =
      runner_of(function_op("twice", [](std::span<const float> from, std::span<float> to) {
        std::ranges::transform(from, to.begin(), [](float value) { return 2 * value; });
      }));
  EXPECT_EQ(*runner->get_output_tensors()[0], TensorDesc("twice", {-1, 2}, DType::float32));

  const auto rows = std::array{input->item(1), input->item(0)};
  const auto apart = TensorBuffer::from_items(std::array{rows[0].get(), rows[1].get()});
  const auto output = TensorBuffer::create(x, device);
  runner->wait(runner->execute_async({apart.get()}, {output.get()}).first);
  EXPECT_EQ(contents<float>(*output), (Reals{6, -8, 2, -4}));
  runner->clone()->run({input->transpose().get()}, {output.get()});
  EXPECT_EQ(contents<float>(*output), (Reals{2, 6, -4, -8}));
  EXPECT_EQ(runner->evaluate({input->slice(0, 0, 0).get()})[0]->get_tensor()->get_element_num(), 0);
}

TEST_P(FunctionOps, TakeTheirOutputsDtypesFromTheSpans) {
  const Op split =
      function_op("convert", [](std::span<std::uint8_t> negative, std::span<const float> from,
                                std::span<std::int16_t> size) {
        std::ranges::transform(from, negative.begin(), [](float value) { return value < 0; });
        std::ranges::transform(from, size.begin(), [](float value) { return std::abs(value); });
      });
  const auto outputs = runner_of(split)->evaluate({input.get()});
  EXPECT_EQ(contents<std::uint8_t>(*outputs[0]), (std::vector<std::uint8_t>{0, 1, 0, 1}));
  EXPECT_EQ(contents<std::int16_t>(*outputs[1]), (std::vector<std::int16_t>{1, 2, 3, 4}));
}

TEST_P(FunctionOps, MayDescribeTheirOutputs) {
  const Op sum = function_op(
      "sum",
      [](std::span<const float> from, std::span<double> to) {
        to[0] = std::accumulate(from.begin(), from.end(), 0.0);
      },
      [](const Descs&) { return Descs{{"total", {}, DType::float64}}; });
  EXPECT_EQ(contents<double>(*runner_of(sum)->evaluate({input.get()})[0]), std::vector{-2.0});

  const Op positives = function_op(
      "positives",
      [](const plugin::Call& call) {
        const std::span from(call.input(0).item<const float>(0), call.input(0).size() / 4);
        const auto is_positive = [](float value) { return value > 0; };
        const std::int64_t shape[] = {std::ranges::count_if(from, is_positive)};
        std::ranges::copy_if(from, call.allocate_output(0, shape).item<float>(0), is_positive);
      },
      [](const Descs&) { return Descs{{"found", {-1}, DType::float32}}; });
  EXPECT_EQ(contents<float>(*runner_of(positives)->evaluate({input.get()})[0]), (Reals{1, 3}));
}

TEST_P(FunctionOps, RefuseTensorsThatTheSpansCannotTake) {
  const auto bytes = [](std::span<const std::uint8_t>, std::span<float>) {};
  const auto two = [](std::span<const float>, std::span<const float>, std::span<float>) {};
  const auto one = [](std::span<const float>, std::span<float>) {};
  const auto giving = [](const TensorDesc& desc) {
    return [=](const Descs&) { return Descs{desc}; };
  };
  EXPECT_REFUSED(runner_of(function_op("f", bytes)), invalid_argument,
                 "op 'f': its function takes uint8 for the input 'x' float32");
  EXPECT_REFUSED(runner_of(function_op("f", two)), invalid_argument, "takes 2 inputs, not 1");
  EXPECT_REFUSED(runner_of(function_op("f", one, giving({"y", {1}, DType::int8}))),
                 invalid_argument, "takes float32 for the output 'y' int8");
  EXPECT_REFUSED(runner_of(function_op("f", one, giving({"y", {-1}, DType::float32})))
                     ->evaluate({input.get()}),
                 invalid_argument, "depends on the data");
  EXPECT_REFUSED(function_op("f", std::function<void(const plugin::Call&)>()), invalid_argument,
                 "empty function");
}

TEST_P(FunctionOps, PassOnWhatTheyThrowAndGoOn) {
  std::function<void()> body = [] { throw std::runtime_error("no cat here"); };
  const auto runner =
      runner_of(function_op("find", [&](std::span<const float>, std::span<float> to) {
        body();
        std::ranges::fill(to, 7);
      }));
  const auto output = TensorBuffer::create(x, device);
  const auto queue = [&] {
    runner->wait(runner->execute_async({input.get()}, {output.get()}).first);
  };
  EXPECT_REFUSED(runner->run({input.get()}, {output.get()}), invalid_argument,
                 "op 'find': no cat here");
  EXPECT_REFUSED(queue(), invalid_argument, "op 'find': no cat here");
  body = [] { throw std::out_of_range("class 1001"); };
  EXPECT_REFUSED(queue(), out_of_range, "op 'find': class 1001");
  body = [] { throw Error(ErrorCode::io, "no labels"); };
  EXPECT_REFUSED(queue(), io, "op 'find': no labels");
  body = [] { throw 1; };  // NOLINT(hicpp-exception-baseclass)
  EXPECT_REFUSED(queue(), invalid_argument, "op 'find'", "not a std::exception");
  body = [] {};
  queue();
  EXPECT_EQ(contents<float>(*output), Reals(4, 7));
}

TEST_P(FunctionOps, KeepTheirCapturesForAsLongAsARunnerDoes) {
  auto captured = std::make_shared<int>();
  const std::weak_ptr<int> alive = captured;
  auto runner = runner_of(function_op("f", [kept = std::move(captured)](const plugin::Call&) {}));
  EXPECT_FALSE(alive.expired());
  runner.reset();
  EXPECT_TRUE(alive.expired());
}

TEST_P(FunctionOps, AreNotMistakenForOthersInASavedPipeline) {
  const Pipeline pipeline{{x}, {{function_op("convert", [](const plugin::Call&) {}), {"x"}}}};
  EXPECT_THROW(Pipeline::from_json(pipeline.to_json()), Error);
}

}  // namespace
}  // namespace tbuf::everyday
