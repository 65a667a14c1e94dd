// Device URIs, and the options of the built-in backends.
#include "tests/fuzz/fuzzer.h"

namespace tbuf::fuzz {

void try_input(const std::string& input) {
  // Random text must not reach hardware, should a plugin be within reach.
  const std::string name = to_lower(trim(input));
  for (const char* hardware : {"auto", "cuda", "phys", "xrt"}) {
    if (name.starts_with(hardware)) return;
  }
  const Device device = Device::open(input);
  require(must_work([&] { return Device::open(device.uri()); }) == device,
          "the canonical URI opens another device");
}

}  // namespace tbuf::fuzz
