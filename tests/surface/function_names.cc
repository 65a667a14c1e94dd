// A program that uses each public name of ops made from functions. It must always compile and run
// as it stands.
#include <tbuf/run/function_op.h>
#include <tbuf/tbuf.h>

int main() {
  const tbuf::DescribeOutputs alike = [](const auto& inputs) { return inputs; };
  const tbuf::Op twice = tbuf::function_op(
      "twice", [](std::span<const float> x, std::span<float> y) { y[0] = 2 * x[0]; });
  const tbuf::Op next = tbuf::function_op(
      "next",
      [](const tbuf::plugin::Call& call) {
        *call.output(0).item<float>(0) = *call.input(0).item<float>(0) + 1;
      },
      alike, TBUF_OP_CONTIGUOUS);

  const auto runner = tbuf::Runner::create(
      {{{"x", {1}, tbuf::DType::float32}}, {{twice, {"x"}, {"y"}}, {next, {"y"}, {"z"}}}},
      tbuf::Device::open("cpu"));
  runner->get_inputs()[0]->fill(3);
  return runner->evaluate(runner->get_inputs())[0]->read<float>()[0] == 7 ? 0 : 1;
}
