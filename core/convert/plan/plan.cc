#include "core/convert/plan/plan.h"

#include "core/convert/execute.h"
#include "core/convert/float_mode.h"
#include "core/convert/plan/box.h"
#include "core/convert/plan/pairing.h"
#include "core/types/geometry.h"

namespace tbuf::convert {
namespace {

using detail::Geometry;
using StepList = boost::container::small_vector_base<tbuf_conversion>;

tbuf_dtype code_of(const TensorDesc& desc) { return static_cast<tbuf_dtype>(desc.get_dtype()); }

void describe(const Quantization& quantization, tbuf_quantization_stage& stage) {
  stage.kind = static_cast<tbuf_quantization_kind>(quantization.kind());
  stage.position = quantization.position();
  stage.count = std::ssize(quantization.scales());
  stage.scales = quantization.scales().data();
  stage.zero_points = quantization.zero_points().data();
}

/// Whether each integer stands for the same number before and after.
bool same_meaning(const Quantization& from, const Quantization& to, const Pairing& pairing,
                  bool reverses) {
  if (!from.axis() || !to.axis()) return from == to;
  const int axis = *to.axis();
  const auto alike = [&](const auto& source, const auto& destination) {
    return reverses && axis == pairing.channel_axis
               ? std::equal(source.rbegin(), source.rend(), destination.begin())
               : std::equal(source.begin(), source.end(), destination.begin());
  };
  return pairing.source_axis[axis] == from.axis() && alike(from.scales(), to.scales()) &&
         alike(from.zero_points(), to.zero_points());
}

tbuf_arithmetic choose_arithmetic(const tbuf_conversion& step) {
  const tbuf_dtype from = step.from_dtype;
  const tbuf_dtype to = step.to_dtype;
  if (step.normalize.count != 0) return TBUF_ARITHMETIC_FLOAT32;
  if (step.dequantize.count == 0 && step.quantize.count == 0) {
    return from == to ? TBUF_ARITHMETIC_MOVE : TBUF_ARITHMETIC_CAST;
  }
  if (from == TBUF_FLOAT64 || to == TBUF_FLOAT64) return TBUF_ARITHMETIC_FLOAT64;
  const bool affine = step.dequantize.kind == TBUF_QUANTIZATION_AFFINE ||
                      step.quantize.kind == TBUF_QUANTIZATION_AFFINE;
  const bool integers = !is_float(from) && !is_float(to) && to != TBUF_BOOLEAN;
  // float32 holds a narrower integer exactly.
  return integers && !affine && width_of(from) >= 32 ? TBUF_ARITHMETIC_SHIFT
                                                     : TBUF_ARITHMETIC_FLOAT32;
}

/// Appends `model` with this box.
void add_step(StepList& steps, const tbuf_conversion& model, const Place& start, const Box& box) {
  place_step(steps.emplace_back(model), start, box);
}

/// Zeroes what the destination stores beyond its elements: a format's padding, or half a byte.
void add_padding(StepList& steps, const TensorDesc& to, std::int64_t batch) {
  const Geometry& geometry = Geometry::of(to);
  const auto& shape = to.get_shape();
  Place start{};
  Box box;
  if (geometry.vector_axis >= 0) {
    const std::int64_t channels = shape[geometry.vector_axis];
    const std::int64_t used = channels % geometry.vector_width;
    if (used == 0) return;
    start.to = channels / geometry.vector_width * geometry.strides[geometry.vector_axis] + used;
    box.add({geometry.vector_width - used, {.to = 1}});
    for (int axis = 0; axis < std::ssize(shape); ++axis) {
      if (axis == geometry.vector_axis) continue;
      box.add({axis == 0 ? batch : shape[axis], {.to = geometry.strides[axis]}});
    }
  } else if (geometry.bits == 4 && geometry.dense && geometry.element_num % 2 == 1 &&
             std::cmp_equal(batch, geometry.batch)) {
    start.to = static_cast<std::int64_t>(geometry.element_num);
  } else {
    return;
  }
  add_step(steps, {sizeof(tbuf_conversion), TBUF_ARITHMETIC_ZERO, code_of(to), code_of(to)}, start,
           box);
}

/// One dimension of the copy. Its indices are the destination's.
struct Dimension {
  Place at(std::int64_t index) const {
    const std::int64_t source = reversed ? size - 1 - index : index;
    return {source / from_width * stride.from + source % from_width,
            index / to_width * stride.to + index % to_width, source * stride.dequantize,
            index * stride.normalize, index * stride.quantize};
  }

  std::int64_t size;
  Place stride;
  std::int64_t from_width;
  std::int64_t to_width;
  bool reversed;
};

/// Cuts the copy into boxes in which every index is linear. Only a vectorised format needs several.
class Cutter {
 public:
  Cutter(StepList& steps, const tbuf_conversion& model) : steps_(steps), model_(model) {}

  void add(const Dimension& dimension) {
    if (dimension.from_width > 1 || dimension.to_width > 1) {
      vectorised_[vectorised_count_++] = dimension;
      return;
    }
    Place stride = dimension.stride;
    if (dimension.reversed) {
      start_ = start_ + dimension.at(0);
      stride.from = -stride.from;
      stride.dequantize = -stride.dequantize;
    }
    linear_.add({dimension.size, stride});
  }

  void cut() { cut(0, start_, linear_); }

 private:
  struct Digit {
    std::int64_t count;
    std::int64_t weight;
  };

  void cut(int next, const Place& start, const Box& box) {
    if (next == vectorised_count_) return add_step(steps_, model_, start, box);
    const Dimension& dimension = vectorised_[next];
    const auto piece = [&](std::int64_t first, std::initializer_list<Digit> digits) {
      Box grown = box;
      for (const auto [count, weight] : digits) {
        if (count == 0) return;
        if (count > 1) grown.add({count, dimension.at(first + weight) + dimension.at(first) * -1});
      }
      cut(next + 1, start + dimension.at(first), grown);
    };
    const std::int64_t size = dimension.size;
    const auto [narrow, wide] = std::minmax(dimension.from_width, dimension.to_width);
    if (dimension.reversed && size % dimension.from_width != 0) {
      // The two sides' vectors end at different channels.
      for (std::int64_t lane = 0; lane < wide; ++lane) {
        piece(lane, {{(size - lane + wide - 1) / wide, wide}});
      }
      return;
    }
    piece(0, {{size / wide, wide}, {wide / narrow, narrow}, {narrow, 1}});
    piece(size - size % wide, {{size % wide / narrow, narrow}, {narrow, 1}});
    piece(size - size % narrow, {{size % narrow, 1}});
  }

  StepList& steps_;
  const tbuf_conversion& model_;
  Place start_{};
  Box linear_;
  std::array<Dimension, 2> vectorised_;
  int vectorised_count_ = 0;
};

/// A side's stride and vector width along an axis, with the width 1 wherever that is linear.
std::pair<std::int64_t, std::int64_t> spacing(const TensorDesc& desc, int axis) {
  const Geometry& geometry = Geometry::of(desc);
  const std::int64_t stride = geometry.strides[axis];
  if (axis != geometry.vector_axis) return {stride, 1};
  const std::int64_t width = geometry.vector_width;
  if (stride == width || desc.get_shape()[axis] <= width) return {1, 1};
  return {stride, width};
}

bool moves_all_bytes(std::span<const tbuf_conversion> steps, const Geometry& from,
                     const Geometry& to) {
  const tbuf_conversion& step = steps.front();
  // An odd count of 4-bit elements takes the spare half byte along, unless another item is there.
  return steps.size() == 1 && step.arithmetic == TBUF_ARITHMETIC_MOVE && step.rank == 1 &&
         step.from.strides[0] == 1 && step.to.strides[0] == 1 && from.dense && to.dense &&
         from.run_elements == from.element_num && to.run_elements == to.element_num &&
         (from.element_num == to.element_num || from.element_num * from.bits % 8 == 0);
}

}  // namespace

Plan::Plan(const TensorDesc& from, const TensorDesc& to, const CopyOptions& options,
           SharedLastByte shared) {
  const DefaultFloatMode mode;  // For the inverse of stddev.
  const Pairing pairing(from, to, options);
  const Geometry& source = Geometry::of(from);
  const Geometry& destination = Geometry::of(to);
  itemwise_ = pairing.source_axis[0] == 0 && pairing.channel_axis != 0 &&
              source.has_whole_items() && destination.has_whole_items();
  if (source.element_num == 0) {
    plain_copy_ = true;
    return;
  }

  tbuf_conversion model{sizeof model, {}, code_of(from), code_of(to)};
  const std::size_t channels = std::max(options.mean.size(), options.stddev.size());
  model.normalize.count = static_cast<std::int64_t>(channels);
  const auto pick = [](const std::vector<float>& values, std::size_t channel, float absent) {
    return values.empty() ? absent : values[values.size() == 1 ? 0 : channel];
  };
  steps_.normalization.resize(2 * channels);
  for (std::size_t channel = 0; channel < channels; ++channel) {
    steps_.normalization[channel] = pick(options.mean, channel, 0);
    steps_.normalization[channels + channel] = 1 / pick(options.stddev, channel, 1);
  }

  const Quantization& before = from.get_quantization();
  const Quantization& after = to.get_quantization();
  if ((before || after) &&
      (channels != 0 || !same_meaning(before, after, pairing, options.reverse_channels))) {
    if (before) describe(quantized_from_.emplace(from).get_quantization(), model.dequantize);
    if (after) describe(quantized_to_.emplace(to).get_quantization(), model.quantize);
  }
  model.arithmetic = choose_arithmetic(model);

  Cutter cutter(steps_, model);
  const auto& shape = from.get_shape();
  for (int axis = pairing.rank - 1; axis >= 0; --axis) {
    const int source_axis = pairing.source_axis[axis];
    const auto [from_stride, from_width] = spacing(from, source_axis);
    const auto [to_stride, to_width] = spacing(to, axis);
    const bool is_channel = axis == pairing.channel_axis;
    const Place stride{
        from_stride, to_stride, model.dequantize.count > 1 && before.axis() == source_axis,
        channels > 1 && is_channel, model.quantize.count > 1 && after.axis() == axis};
    cutter.add(
        {shape[source_axis], stride, from_width, to_width, is_channel && options.reverse_channels});
  }
  cutter.cut();

  plain_copy_ = !shared.from && !shared.to && moves_all_bytes(steps(), source, destination);
  if (plain_copy_) {
    if (source.bits == 4) {
      tbuf_conversion& step = steps_.front();
      step.from_dtype = step.to_dtype = TBUF_UINT8;
      step.sizes[0] = static_cast<std::int64_t>(source.data_size);
    }
    return;
  }
  if (!shared.to) add_padding(steps_, to, shape.empty() ? 1 : shape[pairing.source_axis[0]]);
  steps_.bind();
}

void Plan::run(const void* from, void* to) const {
  for (const tbuf_conversion& step : steps_) execute(step, from, to);
}

Plan::Steps& Plan::Steps::operator=(const Steps& other) {
  if (this == &other) return *this;
  small_vector::operator=(other);
  normalization = other.normalization;
  bind();
  return *this;
}

void Plan::Steps::bind() {
  for (tbuf_conversion& step : *this) {
    if (step.normalize.count == 0) continue;
    step.normalize.means = normalization.data();
    step.normalize.factors = normalization.data() + step.normalize.count;
  }
}

}  // namespace tbuf::convert
