// A program that uses each public name of views and fills. It must always compile and run as it
// stands.
#include <tbuf/tbuf.h>

int main() {
  const tbuf::Device cpu = tbuf::Device::open("cpu");
  const auto buffer = tbuf::TensorBuffer::create({"x", {6}, tbuf::DType::int32}, cpu);
  buffer->fill(1);
  buffer->reshape({2, -1})->transpose({1, 0})->slice(0, 0, 3, 2)->fill(2.0F, tbuf::Stream(cpu));

  const tbuf::Tensor tensor(*buffer);
  tensor.reshape({-1, 2}).transpose().slice(-1, -1, 3).fill(std::int64_t{3});

  const auto values = buffer->read<std::int32_t>();
  return values[0] == 2 && values[1] == 1 && values[3] == 2 && values[5] == 3 ? 0 : 1;
}
