// A program that uses each public name that serving added to the Runner. It must always compile and
// run as it stands.
#include <tbuf/tbuf.h>

int main() {
  const tbuf::Device cpu = tbuf::Device::open("cpu");
  const tbuf::Op shift("convert", tbuf::Fields().set("mean", 1));
  const auto runner = tbuf::Runner::create(
      {.inputs = {{"x", {2}, tbuf::DType::float32}}, .steps = {{shift, {"x"}, {"y"}}}}, cpu);
  runner->allow_in_place("y", "x");

  const auto state = tbuf::TensorBuffer::create(*runner->get_input_tensors()[0], cpu);
  state->fill(5);
  runner->clone()->evaluate({state.get()});
  const auto results = runner->evaluate({state.get()}, {state.get()});

  const bool is_plain =
      runner->get_providers().empty() && runner->get_optional_input_tensors().empty();
  return is_plain && results[0]->read<float>()[1] == 3 ? 0 : 1;
}
