// Touches a block that the pool holds. It alone is built with AddressSanitizer, as a user's program
// is against the installed library.
#include <tbuf/tbuf.h>

#include <iostream>

int main() {
  const tbuf::Device device = tbuf::Device::open("cpu?pool=64K");
  const auto touch = [](std::uint64_t address) { *reinterpret_cast<volatile char*>(address) = 1; };
  std::uint64_t address = 0;
  for (int round = 0; round < 2; ++round) {
    const auto buffer = tbuf::TensorBuffer::create({"x", {64}, tbuf::DType::uint8}, device);
    touch(address = buffer->data().first);
  }
  std::cout << "reused " << device.statistics().pool_hits << '\n' << std::flush;
  touch(address);
}
