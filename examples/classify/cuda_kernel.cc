// nvcc compiles this for the GPU, and the host's compiler for the driver's double.
#include "examples/classify/cuda_kernel.h"

#include <algorithm>

namespace classify {
namespace {

using tbuf::cuda::array_at;
using tbuf::cuda::Block;
using tbuf::cuda::block_threads;
using tbuf::cuda::load;
using tbuf::cuda::store;

/// Shares the layer's outputs among the block's threads, and calls `keep(output, sum)` for each.
template <class Keep>
TBUF_ON_GPU void apply(const Layer& layer, Address input, Block block, Keep keep) {
  block.each_thread([&](unsigned thread) {
    for (std::uint64_t row = thread; row < layer.outputs; row += block_threads) {
      const auto* values = array_at<std::int8_t>(input, layer.inputs);
      const auto* weights = array_at<std::int8_t>(layer.weights + row * layer.inputs, layer.inputs);
      auto sum = load<std::int32_t>(layer.bias + 4 * row);
      for (std::uint32_t i = 0; i < layer.inputs; ++i) sum += weights[i] * values[i];
      keep(row, sum);
    }
  });
  block.barrier();
}

TBUF_ON_GPU void label(const KernelArguments& arguments, Block block) {
  const std::uint64_t image = block.index;
  const std::uint64_t classes = arguments.output.outputs;
  const Address scores = arguments.workspace + image * arguments.workspace_per_image;
  const Address hidden = scores + 4 * classes;
  apply(arguments.hidden, arguments.images + image * arguments.hidden.inputs, block,
        [&](std::uint64_t row, std::int32_t sum) {
          store<std::int8_t>(hidden + row, std::clamp(sum >> arguments.shift, 0, 127));
        });
  apply(arguments.output, hidden, block,
        [&](std::uint64_t row, std::int32_t sum) { store(scores + 4 * row, sum); });
  block.each_thread([&](unsigned thread) {
    if (thread != 0) return;
    const auto* all = array_at<std::int32_t>(scores, classes);
    store<std::int32_t>(arguments.labels + 4 * image, std::max_element(all, all + classes) - all);
  });
}

}  // namespace

TBUF_EXPORT_KERNEL(classify_label, label, KernelArguments)

}  // namespace classify
