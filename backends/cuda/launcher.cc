#include "backends/cuda/launcher.h"

#include <algorithm>
#include <cstring>
#include <vector>

#include "backends/cuda/choice.h"
#include "backends/cuda/step_parts.h"

extern "C" const unsigned long long kernels_fatbin[];

namespace tbuf::cuda {
namespace {

GeneralArguments::Walk walk_of(const tbuf_conversion& step, const tbuf_mapping& side) {
  GeneralArguments::Walk walk{side.offset, side.strides[step.rank - 1]};
  for (int axis = 1; axis < step.rank; ++axis) {
    walk.jumps[axis] = side.strides[axis - 1] - step.sizes[axis] * side.strides[axis];
  }
  return walk;
}

}  // namespace

Launcher::Launcher(const Context& context) : module_(context, kernels_fatbin) {}

void Launcher::fill(CUdeviceptr to, std::uint64_t size, std::uint8_t value, CUstream stream) const {
  const FillArguments arguments{to, size, value};
  launch(fill_, divide_up(to % 16 + size, fill_block_bytes), &arguments, stream);
}

void Launcher::copy(PitchedAddress to, PitchedAddress from, const tbuf_region& shape,
                    CUstream stream) const {
  // A thread moves four elements at a time, so they are as wide as the alignment allows.
  std::uint64_t multiples = to.first | from.first | shape.run_size;
  for (std::uint32_t axis = 0; axis < shape.rank; ++axis) {
    multiples |= to.strides[axis] | from.strides[axis];
  }
  const std::uint64_t unit = multiples % 4 == 0 ? 4 : 1;
  const tbuf_dtype dtype = unit == 4 ? TBUF_UINT32 : TBUF_UINT8;
  tbuf_conversion step{sizeof step, TBUF_ARITHMETIC_MOVE, dtype, dtype};
  const auto add_axis = [&](std::uint64_t size, std::uint64_t to_step, std::uint64_t from_step) {
    step.sizes[step.rank] = size;
    step.to.strides[step.rank] = to_step / unit;
    step.from.strides[step.rank++] = from_step / unit;
  };
  for (std::uint32_t axis = 0; axis < shape.rank; ++axis) {
    if (shape.counts[axis] > 1) add_axis(shape.counts[axis], to.strides[axis], from.strides[axis]);
  }
  if (shape.run_size > unit || step.rank == 0) add_axis(shape.run_size / unit, unit, unit);
  convert(step, to.first, from.first, nullptr, stream);  // A move has no tables.
}

bool Launcher::put(CUdeviceptr to, std::span<const std::byte> words, CUstream stream) const {
  if (words.size() > sizeof PutArguments::words) return false;
  PutArguments arguments{to, static_cast<std::uint32_t>(words.size() / 4)};
  std::memcpy(arguments.words, words.data(), words.size());
  launch(put_, 1, &arguments, stream);
  return true;
}

void Launcher::convert(const tbuf_conversion& step, CUdeviceptr to, CUdeviceptr from,
                       const PlaceTable& place, CUstream stream) const {
  if (const std::optional<WideArguments> wide = as_wide_cast(step, to, from)) {
    return launch(wide_, divide_up(wide->pairs, wide_block_pairs), &*wide, stream);
  }
  std::optional<FastKernel> fast = choose_fast_kernel(step, to, from);
  if (!fast) return convert_general(step, to, from, place, stream);
  const CUdeviceptr table = fast->table.empty() ? 0 : place(std::as_bytes(std::span(fast->table)));
  const auto start = [&](auto& arguments) {
    arguments.arithmetic.table = table;
    launch(fast_[static_cast<int>(fast->kernel)], fast->blocks, &arguments, stream);
  };
  std::visit(start, fast->arguments);
}

void Launcher::convert_general(const tbuf_conversion& step, CUdeviceptr to, CUdeviceptr from,
                               const PlaceTable& place, CUstream stream) const {
  GeneralArguments arguments{.from = from,
                             .to = to,
                             .from_width = convert::width_of(step.from_dtype),
                             .to_width = convert::width_of(step.to_dtype),
                             .recipe = convert::recipe_at(step, convert::origin(step))};
  struct Stage {
    GeneralArguments::Arrays& arrays;
    std::int64_t count;
    const void* first;
    const void* second;
  };
  const Stage stages[] = {
      {arguments.dequantize, step.dequantize.count, step.dequantize.scales,
       step.dequantize.zero_points},
      {arguments.normalize, step.normalize.count, step.normalize.means, step.normalize.factors},
      {arguments.quantize, step.quantize.count, step.quantize.scales, step.quantize.zero_points}};
  std::vector<std::byte> table;
  for (const Stage& stage : stages) {
    if (stage.count <= 1) continue;
    for (const void* array : {stage.first, stage.second}) {
      const auto* const bytes = static_cast<const std::byte*>(array);
      table.insert(table.end(), bytes, bytes + 4 * stage.count);
    }
  }
  CUdeviceptr next = table.empty() ? 0 : place(table);
  for (const Stage& stage : stages) {
    if (stage.count <= 1) continue;
    stage.arrays = {next, next + 4 * stage.count};
    next += 8 * stage.count;
  }
  arguments.has_arrays = !table.empty();
  const unsigned halves = arguments.to_width == 4 ? 2 : 1;
  each_part(step, index_limit, [&](const tbuf_conversion& part) {
    const std::int64_t count = convert::element_count(part);
    arguments.step = part;
    arguments.from_walk = walk_of(part, part.from);
    arguments.to_walk = walk_of(part, part.to);
    arguments.last = count - 1;
    std::transform(part.sizes, part.sizes + part.rank, arguments.sizes, Divisor::of);
    for (arguments.half = 0; arguments.half < halves; ++arguments.half) {
      launch(general_, divide_up(count, general_block_elements), &arguments, stream);
    }
  });
}

}  // namespace tbuf::cuda
