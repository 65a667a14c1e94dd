#include "core/frame/output.h"

#include <cmath>
#include <numeric>

#include "core/base/text.h"
#include "core/types/geometry.h"

namespace tbuf::frame {
namespace {

using detail::Geometry;

template <class... Parts>
[[noreturn]] void refuse_output(const TensorDesc& desc, const Parts&... parts) {
  fail(ErrorCode::invalid_argument, "cannot preprocess into ", desc.to_string(), ": ", parts...);
}

/// The description's own layout, or the only one that its shape allows.
std::string layout_of(const TensorDesc& desc) {
  require_static(desc);
  const std::string& given = desc.get_layout();
  if (!given.empty()) {
    if (given.find_first_not_of("NCHW") != given.npos || given.find('H') == given.npos ||
        given.find('W') == given.npos) {
      refuse_output(desc, "its layout must have H and W, and no other letters but N and C");
    }
    return given;
  }
  const auto& shape = desc.get_shape();
  const auto may_be_channels = [&](int axis) { return shape[axis] == 1 || shape[axis] == 3; };
  if (shape.size() == 4 && desc.get_format() != Format::linear) return "NCHW";
  if (shape.size() != 4 || may_be_channels(1) == may_be_channels(3)) {
    refuse_output(desc, "its shape does not say which axis has the 1 or 3 channels; give it a ",
                  "layout, such as NCHW or NHWC");
  }
  return may_be_channels(1) ? "NCHW" : "NHWC";
}

void check_normalization(const TensorDesc& desc, const CopyOptions& options, int channels) {
  for (const auto& [name, values] :
       {std::pair{"mean", &options.mean}, {"stddev", &options.stddev}}) {
    if (values->size() <= 1 || std::cmp_equal(values->size(), channels)) continue;
    refuse_output(desc, name, " has ", values->size(), " values, and the number of channels is ",
                  channels);
  }
  for (const float mean : options.mean) {
    if (!std::isfinite(mean)) refuse_output(desc, "mean ", mean, " is not a finite number");
  }
  for (const float stddev : options.stddev) {
    if (std::isfinite(stddev) && stddev != 0 && std::isfinite(1 / stddev)) continue;
    refuse_output(desc, "stddev ", stddev, " and its inverse must both be finite numbers");
  }
}

}  // namespace

Output::Output(const TensorDesc& desc, std::size_t count, const std::vector<float>& mean,
               const std::vector<float>& stddev)
    : desc_(desc),
      count_(count),
      normalization_{mean, stddev},
      layout_(layout_of(desc)),
      filled_(desc),
      item_(desc) {
  const Geometry& geometry = Geometry::of(desc);
  const auto axis = [&](char letter) { return static_cast<int>(layout_.find(letter)); };
  const auto size = [&](char letter) {
    return axis(letter) < 0 ? 1 : geometry.shape[axis(letter)];
  };
  const auto stride = [&](char letter) {
    return axis(letter) < 0 ? 0 : geometry.strides[axis(letter)];
  };
  if (size('C') != 1 && size('C') != 3) {
    refuse_output(desc, "it has ", size('C'), " channels, and a picture has 1 or 3");
  }
  if (std::min(size('W'), size('H')) < 1 || std::max(size('W'), size('H')) > TBUF_MAX_FRAME_SIDE) {
    refuse_output(desc, "its height and width must be from 1 to ", TBUF_MAX_FRAME_SIDE);
  }
  if (std::cmp_greater(count, size('N'))) {
    refuse_output(desc, "there are ", count, " frames, and its batch is ", size('N'));
  }
  batch_first_ = axis('N') == 0;
  if (!batch_first_ && count > 0 && std::cmp_less(count, size('N'))) {
    refuse_output(desc, "N is not its first axis, so it needs all ", size('N'), " frames");
  }
  if (geometry.self_overlapping) {
    refuse_output(desc, "its strides overlap; each must step over all the smaller ones");
  }
  work_.width = static_cast<int>(size('W'));
  work_.height = static_cast<int>(size('H'));
  work_.channels = static_cast<int>(size('C'));
  check_normalization(desc, normalization_, work_.channels);
  if (count == 0) return;

  if (batch_first_) {
    if (std::cmp_less(count, size('N')) && geometry.has_whole_items()) {
      filled_ = slice_batch(desc, 0, count);
    }
    item_ = slice_batch(desc, 0, 1);
  }
  const std::optional<int> scale_axis = desc.get_quantization().axis();
  if (geometry.bits < 8 || (scale_axis && scale_axis != axis('C')) ||
      (geometry.vector_axis >= 0 && geometry.vector_axis != axis('C'))) {
    return;
  }
  item_pitch_ = geometry.bytes(stride('N'));
  item_span_ = geometry.storage_size - (size('N') - 1) * item_pitch_;
  work_.dtype = static_cast<tbuf_dtype>(desc.get_dtype());
  work_.row_stride = stride('H');
  work_.column_stride = stride('W');
  work_.channel_stride = stride('C');
  work_.vector_width = static_cast<int>(geometry.vector_width);
  tabulate();
}

void Output::tabulate() {
  const TensorDesc levels =
      TensorDesc("levels", {work_.channels, 256}, DType::uint8).with_layout("CW");
  const Quantization& given = desc_.get_quantization();
  const TensorDesc results =
      levels.with_dtype(desc_.get_dtype())
          .with_quantization(
              given.axis() ? Quantization::affine(given.scales(), given.zero_points(), 0) : given);
  std::vector<std::uint8_t> ramps(levels.get_data_size());
  std::iota(ramps.begin(), ramps.end(), std::uint8_t{0});
  results_.resize(results.get_data_size());
  table_plan_.emplace(levels, results, normalization_).run(ramps.data(), results_.data());
  work_.results = results_.data();
  if (bit_width(desc_.get_dtype()) > 8) {
    level_step_ = table_plan_->steps().front();
    return;
  }
  for (std::size_t at = 0; at < results_.size(); at += 256)
    byte_tables_.emplace_back(&results_[at]);
}

bool Output::is_for(const TensorDesc& desc, std::size_t count, const std::vector<float>& mean,
                    const std::vector<float>& stddev) const {
  return count == count_ && mean == normalization_.mean && stddev == normalization_.stddev &&
         desc == desc_;
}

TensorDesc Output::as_levels() const {
  std::vector<std::int64_t> shape = desc_.get_shape();
  if (batch_first_) shape[0] = static_cast<std::int64_t>(count_);
  return TensorDesc(desc_.get_name(), std::move(shape), DType::uint8).with_layout(layout_);
}

}  // namespace tbuf::frame
