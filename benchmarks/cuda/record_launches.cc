// Runs a sample of each row's blocks on the driver's double, for count_instructions.py.
//
//   record_launches [TEXT]    only the rows whose names hold TEXT
//
// It prints a line of JSON for each launch, with its arguments and the memory that the sample
// touched, as that was before and after.
#include <iostream>
#include <map>
#include <nlohmann/json.hpp>
#include <set>

#include "benchmarks/cuda/kernel_rows.h"
#include "tests/doubles/cuda/control.h"

namespace tbuf {
namespace {

/// The blocks of a batch item differ, as some have only padding or part of a tile. So this takes
/// all of one item's, or if they are very many then 32 that are spread through it. That is the
/// second item, since the first is better aligned than most.
std::set<unsigned> sample_blocks(unsigned blocks, std::int64_t batch) {
  const std::uint64_t in_item = std::max<std::int64_t>(blocks / batch, 1);
  const std::uint64_t first = blocks > in_item ? in_item : 0;
  const std::uint64_t count = in_item <= 128 ? in_item : 32;
  std::set<unsigned> sample;
  for (std::uint64_t i = 1; i <= count; ++i) sample.insert(first + i * in_item / count - 1);
  return sample;
}

nlohmann::json record(const KernelRow& row, const cuda_double::Launch& launch) {
  struct Touched {
    std::byte before;
    const std::byte* now;
  };
  std::map<CUdeviceptr, Touched> touched;
  const std::set<unsigned> sample = sample_blocks(launch.blocks, row.batch);
  for (const unsigned block : sample) {
    launch.run_block(block, [&](CUdeviceptr address, std::span<const std::byte> bytes) {
      for (const std::byte& byte : bytes) touched.try_emplace(address++, byte, &byte);
    });
  }
  std::vector<std::pair<CUdeviceptr, CUdeviceptr>> ranges;
  std::vector<std::byte> before;
  std::vector<std::byte> after;
  for (const auto& [address, byte] : touched) {
    if (ranges.empty() || ranges.back().second != address) ranges.emplace_back(address, address);
    ++ranges.back().second;
    before.push_back(byte.before);
    after.push_back(*byte.now);
  }
  return {{"row", row.name},
          {"moved", row.moved},
          {"has_goal", row.goal != no_goal},
          {"kernel", launch.kernel},
          {"arguments", launch.arguments},
          {"blocks", launch.blocks},
          {"sample", sample},
          {"ranges", ranges},
          {"before", before},
          {"after", after}};
}

void record_rows(std::string_view filter) {
  const Stream stream(Device::open("cuda:0"));
  const auto source = TensorBuffer::create(bytes(large), stream.device(), MemoryKind::device);
  const auto target = TensorBuffer::create(bytes(large), stream.device(), MemoryKind::device);
  source->copy_from_host(0, random_words(large).data(), large, 0);
  for (const KernelRow& row : kernel_rows()) {
    if (row.name.find(filter) == std::string::npos) continue;
    cuda_double::run_launches_with([&](const cuda_double::Launch& launch) {
      const nlohmann::json recorded = record(row, launch);
      // One block places a table, and only in a row's first call.
      if (launch.kernel != "tbuf_put") std::cout << recorded << '\n';
    });
    row.bind(*source, *target, stream)();
    stream.synchronize();
  }
}

}  // namespace
}  // namespace tbuf

int main(int argc, char** argv) {
  try {
    tbuf::record_rows(argc > 1 ? argv[1] : "");
  } catch (const std::exception& error) {
    std::cerr << "record_launches: " << error.what() << '\n';
    return 1;
  }
}
