#include "core/convert/plan/chain.h"

#include <algorithm>
#include <cstring>

#include "tbuf/convert/numbers.h"

namespace tbuf::convert {
namespace {

constexpr std::size_t widest_element = 8;

/// Whether float32 lacks some of its values.
bool is_wide(tbuf_dtype dtype) { return width_of(dtype) >= 32 && dtype != TBUF_FLOAT32; }

/// The kernels add and subtract zero points as floats, which is exact only for narrow integers.
bool has_wide_zero_point(tbuf_dtype dtype, const tbuf_quantization_stage& stage) {
  return is_wide(dtype) && std::any_of(stage.zero_points, stage.zero_points + stage.count,
                                       [](std::int32_t zero_point) { return zero_point != 0; });
}

}  // namespace

Chain::Chain(const tbuf_conversion& step, const Kernels& kernels)
    : kernels_(kernels),
      from_bytes_(width_of(unpacked(step.from_dtype)) / 8),
      to_bytes_(width_of(unpacked(step.to_dtype)) / 8) {
  if (step.arithmetic == TBUF_ARITHMETIC_SHIFT ||
      has_wide_zero_point(step.from_dtype, step.dequantize) ||
      has_wide_zero_point(step.to_dtype, step.quantize)) {
    complete_ = false;
  } else if (step.arithmetic == TBUF_ARITHMETIC_CAST) {
    add_cast(unpacked(step.from_dtype), unpacked(step.to_dtype));
  } else if (step.arithmetic == TBUF_ARITHMETIC_FLOAT32) {
    add_float32_stages(step);
  } else if (step.arithmetic == TBUF_ARITHMETIC_FLOAT64) {
    add_float64_stages(step);
  }
}

void Chain::try_spacing(std::int64_t spacing) {
  const Pass spaced = kernels_.decode_channel(spacing);
  if (spaced == nullptr || is_empty() || links_[0].pass != kernels_.decode(TBUF_UINT8)) return;
  links_[0].pass = spaced;
  from_spacing_ = static_cast<int>(spacing);
}

void Chain::add(Pass pass, Stage stage) {
  complete_ = complete_ && pass != nullptr;
  links_[length_++] = {pass, stage};
}

void Chain::add_cast(tbuf_dtype from, tbuf_dtype to) {
  if (from == to) return;
  if (const Pass direct = kernels_.cast(from, to)) return add(direct);
  if (is_wide(from) && is_float(to) && to != TBUF_FLOAT32) {
    add(kernels_.cast_sticky(from));
  } else if (is_wide(from) && !is_float(to) && (is_wide(to) || from != TBUF_INT32)) {
    add(kernels_.cast(from, TBUF_INT64));
    return add(kernels_.cast(TBUF_INT64, to));
  } else {
    // This rounds an int32 only where the result is float32, or saturates anyway.
    add_decoding(from, no_stage);
  }
  add_encoding(to);
}

void Chain::add_decoding(tbuf_dtype from, Stage stage) {
  if (kernels_.decode(from) == nullptr) {
    add(kernels_.cast(from, TBUF_FLOAT32));
    from = TBUF_FLOAT32;
  }
  if (from != TBUF_FLOAT32 || stage != no_stage) add(kernels_.decode(from), stage);
}

void Chain::add_encoding(tbuf_dtype to) {
  if (to == TBUF_FLOAT32) return;
  if (const Pass direct = kernels_.encode(to, TBUF_QUANTIZATION_NONE)) return add(direct);
  add(kernels_.cast(TBUF_FLOAT32, TBUF_FLOAT64));
  if (to != TBUF_FLOAT64) add(kernels_.cast(TBUF_FLOAT64, to));
}

void Chain::add_float32_stages(const tbuf_conversion& step) {
  const Stage normalizing = step.normalize.count != 0 ? normalize : no_stage;
  if (step.dequantize.count != 0) {
    add_decoding(unpacked(step.from_dtype), dequantize);
    add_decoding(TBUF_FLOAT32, normalizing);
  } else {
    add_decoding(unpacked(step.from_dtype), normalizing);
  }
  if (step.quantize.count != 0) {
    add(kernels_.encode(unpacked(step.to_dtype), step.quantize.kind), quantize);
  } else {
    add_encoding(unpacked(step.to_dtype));
  }
}

void Chain::add_float64_stages(const tbuf_conversion& step) {
  add_cast(unpacked(step.from_dtype), TBUF_FLOAT64);
  if (step.dequantize.count != 0) add(kernels_.dequantize_wide, dequantize);
  if (step.quantize.count != 0) add(kernels_.quantize_wide(step.quantize.kind), quantize);
  add_cast(TBUF_FLOAT64, unpacked(step.to_dtype));
}

void Chain::run_blocks(const std::byte* from, std::byte* to, std::size_t count,
                       const StageOperands& operands, std::size_t first,
                       const Traffic& traffic) const {
  const auto pass = [&](const Link& link, const std::byte* source, std::byte* destination,
                        std::size_t size, std::size_t at, const Traffic& own) {
    static constexpr Operands none{};
    const Operands& all = link.stage == no_stage ? none : operands[link.stage];
    if (!all.per_element) return link.pass(source, destination, size, all, own);
    link.pass(source, destination, size, {all.offsets + at, all.scales + at, true}, own);
  };
  if (length_ == 1) return pass(links_[0], from, to, count, first, traffic);

  constexpr std::size_t piece = 8 * block_size;
  alignas(cache_line) std::byte between[2][piece * widest_element];
  const Traffic reading = traffic.reading();
  const Traffic writing = traffic.writing();
  for (std::size_t done = 0; done < count; done += piece) {
    const std::size_t size = std::min(piece, count - done);
    const std::size_t at = first + done;
    const int last = length_ - 1;
    pass(links_[0], from + done * from_bytes_ * from_spacing_, between[0], size, at, reading);
    for (int link = 1; link < last; ++link) {
      pass(links_[link], between[(link - 1) % 2], between[link % 2], size, at, {});
    }
    pass(links_[last], between[(last - 1) % 2], to + done * to_bytes_, size, at, writing);
  }
}

void Chain::run(const std::byte* from, std::byte* to, std::size_t count,
                const StageOperands& operands, const Traffic& traffic) const {
  bool stream = traffic.stream;
  const std::size_t from_step = from_bytes_ * from_spacing_;
  const auto whole = [&](std::size_t first, std::size_t size, const Traffic& how) {
    run_blocks(from + first * from_step, to + first * to_bytes_, size, operands, first, how);
  };
  // Less than a block. Writing some elements twice is quickest, but not in a streamed line.
  const auto part = [&](std::size_t first, std::size_t size) {
    if (size == 0) return;
    if (count >= block_size && !stream) {
      return whole(std::min(first, count - block_size), block_size, {});
    }
    alignas(cache_line) std::byte padded[2][block_size * widest_element];
    std::memset(padded[0], 0, block_size * from_step);
    std::memcpy(padded[0], from + first * from_step, (size - 1) * from_step + from_bytes_);
    run_blocks(padded[0], padded[1], block_size, operands, first, {});
    std::memcpy(to + first * to_bytes_, padded[1], size * to_bytes_);
  };
  const auto address = reinterpret_cast<std::uintptr_t>(to);
  std::size_t head = 0;
  if (address % cache_line != 0) {
    const bool aligns = count >= 16 * block_size && address % to_bytes_ == 0;
    if (aligns) head = -address % cache_line / to_bytes_;
    stream = stream && aligns;
  }
  const std::size_t body = (count - head) / block_size * block_size;
  part(0, head);
  if (body != 0) whole(head, body, {traffic.read_ahead, traffic.write_ahead, stream});
  part(head + body, count - head - body);
}

}  // namespace tbuf::convert
