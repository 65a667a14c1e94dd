// The reader of the format whose extension is FUZZED_EXTENSION.
#include <unistd.h>

#include <fstream>

#include "tests/fuzz/fuzzer.h"

namespace tbuf::fuzz {

void try_input(const std::string& input) {
  static const Device cpu = Device::open("cpu");
  static const std::filesystem::path path =
      std::filesystem::temp_directory_path() / concat("input-", getpid(), FUZZED_EXTENSION);
  std::filesystem::remove(path);  // Truncating it instead makes ext4 write it out.
  std::ofstream(path, std::ios::binary) << input;

  // An .npy of ml_dtypes leaves the dtype to its reader.
  const bool is_opaque = input.find("V1") != std::string::npos;
  const TensorFile file(path, {.dtype = is_opaque ? std::optional(DType::int4) : std::nullopt});
  // Deflate shrinks bytes by up to 1,032 times, and protobuf numbers by 8. The members of an
  // archive may share their bytes, and show their damage only when they are read.
  const bool is_archive = input.find("PK") != std::string::npos;
  const std::size_t most = input.size() * (is_archive ? 1033 : path.extension() == ".pb" ? 8 : 1);
  std::size_t total = 0;
  for (const std::string& name : file.names()) {
    const TensorDesc desc = file.describe(name);
    total = desc.get_data_size() + (is_archive ? 0 : total);
    require(total <= most, "the tensors are larger than their file can hold");
    const auto load = [&] { return file.load(name, cpu); };
    require(*(is_archive ? load() : must_work(load))->get_tensor() == desc,
            "what was loaded is not what was described");
  }
}

}  // namespace tbuf::fuzz
