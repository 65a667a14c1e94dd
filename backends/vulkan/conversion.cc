#include "backends/vulkan/conversion.h"

#include <algorithm>
#include <bit>

#include "tbuf/convert/arithmetic.h"

namespace tbuf::vulkan {
namespace {

static_assert(max_rank == TBUF_CONVERSION_MAX_RANK);

/// A dtype that the shader can only move has none.
std::optional<Encoding> encoding_of(tbuf_dtype dtype) {
  const uint width = convert::width_of(dtype);
  switch (dtype) {
    case TBUF_BOOLEAN:
      return Encoding{boolean_kind, width};
    case TBUF_INT8:
    case TBUF_INT16:
    case TBUF_INT32:
      return Encoding{signed_kind, width};
    case TBUF_UINT8:
    case TBUF_UINT16:
    case TBUF_UINT32:
      return Encoding{unsigned_kind, width};
    case TBUF_FLOAT8_E5M2:
      return Encoding{float_kind, width, convert::Float8E5M2::fraction};
    case TBUF_FLOAT16:
      return Encoding{float_kind, width, convert::Float16::fraction};
    case TBUF_BFLOAT16:
      return Encoding{float_kind, width, convert::BFloat16::fraction};
    case TBUF_FLOAT32:
      return Encoding{float_kind, width, convert::Float32::fraction};
    default:
      return std::nullopt;
  }
}

bool shader_computes(const tbuf_conversion& step) {
  if (step.from_dtype > TBUF_FLOAT8_E5M2 || step.to_dtype > TBUF_FLOAT8_E5M2) return false;
  // A 32-bit integer and its zero point do not fit in one word.
  const auto fits = [](tbuf_dtype dtype, const tbuf_quantization_stage& stage) {
    return convert::width_of(dtype) < 32 || stage.count == 0;
  };
  const bool is_encoded = encoding_of(step.from_dtype) && encoding_of(step.to_dtype);
  switch (step.arithmetic) {
    case TBUF_ARITHMETIC_ZERO:
    case TBUF_ARITHMETIC_MOVE:
      return true;
    case TBUF_ARITHMETIC_CAST:
      return is_encoded;
    case TBUF_ARITHMETIC_SHIFT:
      return is_encoded && step.to_dtype != TBUF_BOOLEAN;
    case TBUF_ARITHMETIC_FLOAT32:
      return is_encoded && fits(step.from_dtype, step.dequantize) &&
             fits(step.to_dtype, step.quantize);
    default:
      return false;
  }
}

uint operation_of(tbuf_arithmetic arithmetic) {
  switch (arithmetic) {
    case TBUF_ARITHMETIC_ZERO:
      return writes_zeros;
    case TBUF_ARITHMETIC_MOVE:
      return moves_bits;
    case TBUF_ARITHMETIC_FLOAT32:
      return applies_stages;
    default:
      return shifts_exactly;
  }
}

uint rounding_of(tbuf_quantization_kind kind) {
  if (kind == TBUF_QUANTIZATION_NONE) return towards_zero;
  return kind == TBUF_QUANTIZATION_FIX_POINT ? ties_upward : ties_to_even;
}

/// Indices wrap round at 2^32, which makes a negative stride work.
void set_index(ConvertArguments& arguments, uint which, const tbuf_mapping& mapping, uint first = 0,
               uint words = 1) {
  arguments.offsets[which] = first + words * mapping.offset;
  for (uint axis = 0; axis < arguments.rank; ++axis) {
    arguments.strides[axis * index_count + which] = words * mapping.strides[axis];
  }
}

template <class Stage, class Second>
void add_stage(Table& table, ConvertArguments& arguments, uint which, const Stage& stage,
               const float* firsts, const Second* seconds) {
  if (stage.count == 0) return;
  set_index(arguments, which, stage.index, table.words.size(), 2);
  for (std::int64_t i = 0; i < stage.count; ++i) {
    table.words.push_back(std::bit_cast<uint>(firsts[i]));
    table.words.push_back(std::bit_cast<uint>(seconds[i]));
  }
}

}  // namespace

bool queue_conversion(Launcher& launcher, const tbuf_conversion& step, const Slice& to,
                      const Slice& from) {
  const uint from_width = convert::width_of(step.from_dtype);
  const uint to_width = convert::width_of(step.to_dtype);
  if (!shader_computes(step) || !shaders_reach(from, from_width) || !shaders_reach(to, to_width)) {
    return false;
  }
  ConvertArguments arguments{
      .from = split_address(from.address()),
      .to = split_address(to.address()),
      .from_encoding = encoding_of(step.from_dtype).value_or(Encoding{.width = from_width}),
      .to_encoding = encoding_of(step.to_dtype).value_or(Encoding{.width = to_width}),
      .operation = operation_of(step.arithmetic),
      .rounding = rounding_of(step.quantize.kind),
      .count = static_cast<uint>(convert::element_count(step)),
      .rank = static_cast<uint>(step.rank)};
  std::copy_n(step.sizes, step.rank, arguments.sizes);
  set_index(arguments, from_index, step.from);
  set_index(arguments, to_index, step.to);

  Table table{std::vector<std::uint32_t>(sizeof arguments / 4)};
  if (step.arithmetic == TBUF_ARITHMETIC_SHIFT) {
    arguments.places = step.quantize.position - step.dequantize.position;
  } else if (step.arithmetic == TBUF_ARITHMETIC_FLOAT32) {
    add_stage(table, arguments, dequantize_index, step.dequantize, step.dequantize.scales,
              step.dequantize.zero_points);
    add_stage(table, arguments, normalize_index, step.normalize, step.normalize.means,
              step.normalize.factors);
    add_stage(table, arguments, quantize_index, step.quantize, step.quantize.scales,
              step.quantize.zero_points);
  }
  if (table.words.size() > Table::max_words) return false;
  table.put(0, arguments);
  launcher.launch(
      {Launcher::Program::convert, table, arguments.count, 1, from.read(), to.written()});
  return true;
}

}  // namespace tbuf::vulkan
