// Pipeline files: reading one, saving it, and making a runner of it.
#include "tests/fuzz/fuzzer.h"

namespace tbuf::fuzz {

void try_input(const std::string& input) {
  // A pipeline can name files. With no slash, plain or escaped, they are in the working directory.
  const std::string lower = to_lower(input);
  if (lower.find('/') != std::string::npos || lower.find("u002f") != std::string::npos) return;

  static const Device cpu = Device::open("cpu");
  const Pipeline pipeline = Pipeline::from_json(input);
  const std::string saved = pipeline.to_json();
  require(must_work([&] { return Pipeline::from_json(saved).to_json(); }) == saved,
          "saving and loading changes the pipeline");
  Runner::create(pipeline, cpu);
}

}  // namespace tbuf::fuzz
