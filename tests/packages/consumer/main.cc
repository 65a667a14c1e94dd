// A user's program: runs a pipeline on the device that it is given, and prints the result.
#include <tbuf/tbuf.h>

#include <iostream>

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  const auto runner =
      tbuf::Runner::create(tbuf::Pipeline::load(argv[1]), tbuf::Device::open(argv[2]));
  const std::uint8_t pixels[] = {10, 20, 30, 40, 50, 60};
  runner->get_inputs()[0]->copy_from_host(0, pixels, sizeof pixels, 0);
  runner->run(runner->get_inputs(), runner->get_outputs());

  std::cout << TBUF_VERSION << '\n';
  for (const float value : runner->get_outputs()[0]->read<float>()) std::cout << value << ' ';
  std::cout << '\n';
  for (const tbuf::DeviceInfo& device : tbuf::devices()) std::cout << device.backend << ' ';
  std::cout << '\n';
}
