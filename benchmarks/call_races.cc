// What single calls cost, on tensors too small for their bytes to matter. Races are named
// "call/WORK".
#include <benchmark/benchmark.h>
#include <tbuf/tbuf.h>

#include <vart/mm/host_flat_tensor_buffer.hpp>

#include "benchmarks/race.h"

namespace tbuf::bench {
namespace {

using VartBuffer = vart::mm::HostFlatTensorBuffer;

TensorDesc small_desc() { return {"small", {1, 4, 4, 3}, DType::float32}; }

std::shared_ptr<xir::Tensor> small_vart_desc() {
  return xir::Tensor::create("small", {1, 4, 4, 3}, xir::DataType{xir::DataType::FLOAT, 32});
}

std::vector<Contender> addressing() {
  const std::shared_ptr ours = TensorBuffer::create(small_desc(), Device::open("cpu"));
  const auto desc = small_vart_desc();
  const auto theirs = std::make_shared<VartBuffer>(desc.get());
  require(ours->data({0, 3, 2, 1}).first - ours->data().first ==
              theirs->data({0, 3, 2, 1}).first - theirs->data({0, 0, 0, 0}).first,
          "both find the same element");
  return {
      repeating("tensorbuf", 10'000,
                [ours](int i) { benchmark::DoNotOptimize(ours->data({0, i & 3, 2, 1})); }),
      repeating(
          "VART", 200,
          [desc, theirs](int i) { benchmark::DoNotOptimize(theirs->data({0, i & 3, 2, 1})); }),
  };
}

Contender creating(std::string name, const Device& device) {
  return repeating(std::move(name), 2'000, [device, desc = small_desc()](int) {
    benchmark::DoNotOptimize(TensorBuffer::create(desc, device));
  });
}

std::vector<Contender> creation() {
  const Device device = Device::open("cpu?pool=1M");
  const Contender ours = creating("tensorbuf", device);
  const std::uint64_t hits = device.statistics().pool_hits;
  ours.run();
  require(device.statistics().pool_hits - hits + 1 >= static_cast<std::uint64_t>(ours.calls),
          "the pool serves the buffers");

  // A device of its own, so that the others' pool has no live buffers.
  const Device crowded = Device::open("cpu?pool=2M");
  const auto crowd = std::make_shared<std::vector<std::unique_ptr<TensorBuffer>>>(100'000);
  const TensorDesc desc = small_desc();
  for (auto& buffer : *crowd) buffer = TensorBuffer::create(desc, crowded);
  Contender among_many = creating("among many", crowded);
  among_many.run = [crowd, run = among_many.run] { run(); };

  return {ours, among_many, repeating("VART", 200, [tensor = small_vart_desc()](int) {
            benchmark::DoNotOptimize(std::make_unique<VartBuffer>(tensor.get()));
          })};
}

}  // namespace

void add_call_races() {
  add_race("call/data", addressing);
  add_race("call/create", creation);
}

}  // namespace tbuf::bench
