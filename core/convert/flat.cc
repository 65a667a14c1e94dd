#include "core/convert/flat.h"

#include <algorithm>

namespace tbuf::convert {
namespace {

constexpr std::int64_t block = block_size;

bool has_strides(const Axis& axis, std::int64_t stride, std::int64_t from_spacing = 1) {
  return axis.stride.from == stride * from_spacing && axis.stride.to == stride;
}

/// Cuts a run of 4-bit elements that begins at index `first` into what fills whole blocks of bytes,
/// and the elements that are left.
template <class Blocks, class Single>
void split_run(const Axis& run, std::int64_t first, Blocks blocks, Single single) {
  const std::int64_t head = first % 2;
  const std::int64_t body = has_strides(run, 1) ? (run.size - head) / block * block : 0;
  if (head != 0) single(0);
  if (body != 0) blocks(head, body);
  for (std::int64_t i = head + body; i < run.size; ++i) single(i);
}

}  // namespace

template <class Offset>
void ParameterTable::fill(Chain::Stage stage, const Offset* offsets, const float* scales,
                          std::int64_t Place::* index, const Place& place, const Axis& inner,
                          const Axis& outer) {
  Row& row = rows_[stage];
  const std::int64_t first = place.*index;
  const std::int64_t along = inner.stride.*index;
  const std::int64_t across = outer.stride.*index;
  if (along == 0 && across == 0) {
    row.only_offset = static_cast<float>(offsets[first]);
    row.only_scale = scales[first];
    operands_[stage] = {&row.only_offset, &row.only_scale, false};
    return;
  }
  Workspace::Parameters& all_offsets = workspace_->offsets[stage];
  Workspace::Parameters& all_scales = workspace_->scales[stage];
  operands_[stage] = {all_offsets.data(), all_scales.data(), true};
  // The last number may be less than before, since a shorter run is the start of a longer one.
  const std::array key{first, along, across, inner.size, outer.size};
  if (std::equal(key.begin(), key.end() - 1, row.key.begin()) && key.back() <= row.key.back())
    return;
  row.key = key;
  std::size_t at = 0;
  for (std::int64_t j = 0; j < outer.size; ++j) {
    for (std::int64_t i = 0; i < inner.size; ++i, ++at) {
      all_offsets[at] = static_cast<float>(offsets[first + j * across + i * along]);
      all_scales[at] = scales[first + j * across + i * along];
    }
  }
  std::fill_n(&all_offsets[at], block, 0.0F);
  std::fill_n(&all_scales[at], block, 1.0F);
}

const Chain::StageOperands& ParameterTable::operands(const Place& place, const Axis& inner,
                                                     const Axis& outer) {
  if (const auto& stage = step_.dequantize; stage.count != 0) {
    fill(Chain::dequantize, stage.zero_points, stage.scales, &Place::dequantize, place, inner,
         outer);
  }
  if (const auto& stage = step_.normalize; stage.count != 0) {
    fill(Chain::normalize, stage.means, stage.factors, &Place::normalize, place, inner, outer);
  }
  if (const auto& stage = step_.quantize; stage.count != 0) {
    fill(Chain::quantize, stage.zero_points, stage.scales, &Place::quantize, place, inner, outer);
  }
  return operands_;
}

Conversion::Conversion(const Box& box, const Chain& chain) : chain_(chain), rest_(box) {
  rest_.simplify();
  const int spacing = chain.from_spacing();
  if (rest_.rank() > 0 && has_strides(rest_[0], 1, spacing)) inner_ = rest_.take(0);
  if (rest_.rank() > 0 && inner_.size < 4 * block && has_strides(rest_[0], inner_.size, spacing) &&
      (inner_.varies() || inner_.size < block)) {
    outer_ = rest_.take(0);
  }
}

void Conversion::run(const std::byte* from, std::byte* to, Place place, ParameterTable& table,
                     const Traffic& traffic) const {
  place.from = place.to = 0;
  const bool nested = outer_.size > 1;
  const Axis& cut = nested ? outer_ : inner_;
  std::int64_t piece = cut.size;
  if (inner_.varies() || outer_.varies()) {
    piece = ParameterTable::capacity / (nested ? inner_.size : 1);
    if (piece >= block) piece -= piece % block;
  }
  for (std::int64_t done = 0; done < cut.size; done += piece) {
    const Axis part{std::min(piece, cut.size - done), cut.stride};
    const Axis& inner = nested ? inner_ : part;
    const Axis& outer = nested ? part : outer_;
    rest_.for_each(place + cut.stride * done, [&](const Place& at) {
      chain_.run(from + at.from * chain_.from_bytes(), to + at.to * chain_.to_bytes(),
                 inner.size * outer.size, table.operands(at, inner, outer), traffic);
    });
  }
}

Packing::Packing(const Box& box, tbuf_dtype dtype, const Kernels& kernels)
    : kernels_(kernels), dtype_(dtype) {
  for (const auto& [size, stride] : box) rest_.add({size, {stride.from, stride.to}});
  rest_.simplify();
  inner_ = rest_.take(0);
}

void Packing::unpack(const std::byte* from, std::int64_t first, std::byte* to) const {
  const Pass pass = kernels_.unpack(dtype_ == TBUF_INT4);
  const auto byte_at = [&](std::int64_t index) {
    return encode_whole(unpacked(dtype_), decode_whole(dtype_, load_element(from, 4, index)));
  };
  rest_.for_each({.from = first}, [&](const Place& at) {
    if (inner_.stride.from == 0 && inner_.stride.to == 1) {
      std::fill_n(to + at.to, inner_.size, static_cast<std::byte>(byte_at(at.from)));
      return;
    }
    split_run(
        inner_, at.from,
        [&](std::int64_t i, std::int64_t count) {
          pass(from + (at.from + i) / 2, to + at.to + i, count, {}, {});
        },
        [&](std::int64_t i) {
          store_element(to, 8, at.to + i * inner_.stride.to,
                        byte_at(at.from + i * inner_.stride.from));
        });
  });
}

void Packing::pack(const std::byte* from, std::byte* to, std::int64_t first) const {
  const Pass pass = kernels_.pack(dtype_ == TBUF_INT4);
  rest_.for_each({.to = first}, [&](const Place& at) {
    split_run(
        inner_, at.to,
        [&](std::int64_t i, std::int64_t count) {
          pass(from + at.from + i, to + (at.to + i) / 2, count, {}, {});
        },
        [&](std::int64_t i) {
          const Bits bits = load_element(from, 8, at.from + i * inner_.stride.from);
          store_element(to, 4, at.to + i * inner_.stride.to,
                        encode_whole(dtype_, decode_whole(unpacked(dtype_), bits)));
        });
  });
}

}  // namespace tbuf::convert
