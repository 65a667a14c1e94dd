#include "backends/cuda/launcher.h"

#include "backends/cuda/choice.h"

extern "C" const unsigned long long kernels_fatbin[];

namespace tbuf::cuda {

Launcher::Launcher(const Context& context) : module_(context, kernels_fatbin) {}

void Launcher::fill(CUdeviceptr to, std::uint64_t size, std::uint8_t value, CUstream stream) const {
  const FillArguments arguments{to, size, value};
  launch(fill_, divide_up(to % 16 + size, fill_block_bytes), &arguments, stream);
}

void Launcher::put(CUdeviceptr to, const void* words, std::uint64_t size, CUstream stream) const {
  PutArguments arguments{};
  for (std::uint64_t done = 0; done < size; done += sizeof arguments.words) {
    const std::uint64_t bytes = std::min(size - done, sizeof arguments.words);
    arguments.to = to + done;
    arguments.count = bytes / 4;
    std::memcpy(arguments.words, static_cast<const std::byte*>(words) + done, bytes);
    launch(put_, 1, &arguments, stream);
  }
}

void Launcher::convert(const tbuf_conversion& step, CUdeviceptr to, CUdeviceptr from,
                       TableMemory& tables, CUstream stream) const {
  if (const std::optional<WideArguments> wide = as_wide_cast(step, to, from)) {
    return launch(wide_, divide_up(wide->pairs, wide_block_pairs), &*wide, stream);
  }
  std::optional<FastKernel> fast = choose_fast_kernel(step, to, from);
  if (!fast) return convert_general(step, to, from, tables, stream);
  CUdeviceptr table = 0;
  if (const std::uint64_t size = fast->table.size() * sizeof(Channel); size > 0) {
    table = tables.reserve(size);
    put(table, fast->table.data(), size, stream);
  }
  const auto start = [&](auto& arguments) {
    arguments.arithmetic.table = table;
    launch(fast_[static_cast<int>(fast->kernel)], fast->blocks, &arguments, stream);
  };
  std::visit(start, fast->arguments);
}

void Launcher::convert_general(const tbuf_conversion& step, CUdeviceptr to, CUdeviceptr from,
                               TableMemory& tables, CUstream stream) const {
  GeneralArguments arguments{.from = from,
                             .to = to,
                             .count = static_cast<std::uint64_t>(convert::element_count(step)),
                             .recipe = convert::recipe_at(step, convert::origin(step)),
                             .step = step};
  CUdeviceptr free = 0;
  const auto place = [&](std::int64_t count, const void* first, const void* second) {
    if (count <= 1) return GeneralArguments::Arrays{};
    if (free == 0)
      free =
          tables.reserve(8 * (step.dequantize.count + step.normalize.count + step.quantize.count));
    const GeneralArguments::Arrays arrays{free, free + 4 * count};
    put(arrays.first, first, 4 * count, stream);
    put(arrays.second, second, 4 * count, stream);
    free += 8 * count;
    return arrays;
  };
  arguments.dequantize =
      place(step.dequantize.count, step.dequantize.scales, step.dequantize.zero_points);
  arguments.normalize = place(step.normalize.count, step.normalize.means, step.normalize.factors);
  arguments.quantize = place(step.quantize.count, step.quantize.scales, step.quantize.zero_points);
  const unsigned launches = convert::width_of(step.to_dtype) == 4 ? 2 : 1;
  for (; arguments.half < launches; ++arguments.half) {
    launch(general_, divide_up(arguments.count, general_block_elements), &arguments, stream);
  }
}

}  // namespace tbuf::cuda
