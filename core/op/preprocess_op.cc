#include "core/op/preprocess_op.h"

#include <algorithm>

#include "core/base/failure_context.h"
#include "core/frame/batch_builder.h"
#include "core/frame/planes.h"
#include "core/op/desc_fields.h"
#include "core/op/field_table.h"
#include "core/plugin/op_registry.h"

namespace tbuf::detail {
namespace {

std::string preprocess_context() { return "op " + quote(preprocess_op_name); }

PreprocessOptions options_in(const plugin::FieldReader& fields) {
  PreprocessOptions options{.antialias = integer_in(fields, "antialias").value_or(0) != 0,
                            .mean = numbers_in<float>(fields, "mean"),
                            .stddev = numbers_in<float>(fields, "stddev")};
  if (fields.has("fit")) options.fit = parse_fit(fields.text("fit"));
  if (fields.has("filter")) options.filter = parse_filter(fields.text("filter"));
  if (fields.has("order")) options.order = parse_channel_order(fields.text("order"));
  if (!fields.has("pad")) return options;
  const std::vector<int> pad = numbers_in<int>(fields, "pad");
  if (pad.size() != 1 && pad.size() != 3) {
    fail(ErrorCode::invalid_argument, "field 'pad' holds ", pad.size(), " values, not 1 or 3");
  }
  options.pad = {pad.front(), pad[pad.size() / 2], pad.back()};
  return options;
}

std::optional<Rect> crop_in(const plugin::FieldReader& fields) {
  if (!fields.has("crop")) return std::nullopt;
  const std::vector<int> crop = numbers_in<int>(fields, "crop");
  if (crop.size() != 4 || std::min(crop[0], crop[1]) < 0 || std::min(crop[2], crop[3]) < 1) {
    fail(ErrorCode::invalid_argument, "field 'crop' is ", bracketed(crop),
         ", and takes the x, y, width and height of some pixels of the frame");
  }
  return Rect{crop[0], crop[1], crop[2], crop[3]};
}

int side_in(const plugin::FieldReader& fields, const char* name) {
  const std::optional<int> side = integer_in(fields, name);
  if (!side) fail(ErrorCode::invalid_argument, "field '", name, "' is missing");
  if (*side < 1 || *side > TBUF_MAX_FRAME_SIDE) {
    fail(ErrorCode::invalid_argument, "field '", name, "' is ", *side, ", and must be from 1 to ",
         TBUF_MAX_FRAME_SIDE);
  }
  return *side;
}

TensorDesc one_output_in(const plugin::FieldReader& fields) {
  const std::string layout = to_lower(fields.has("layout") ? trim(fields.text("layout")) : "nchw");
  const bool has_channels = layout.find('c') != layout.npos;
  const int channels = integer_in(fields, "channels").value_or(has_channels ? 3 : 1);
  if (channels != 1 && (channels != 3 || !has_channels)) {
    fail(ErrorCode::invalid_argument, "field 'channels' is ", channels,
         ", and must be 1, or 3 with a layout that has C");
  }
  const int width = side_in(fields, "width");
  const int height = side_in(fields, "height");
  std::vector<std::int64_t> shape;
  for (const char axis : layout) {
    shape.push_back(axis == 'w' ? width : axis == 'h' ? height : axis == 'c' ? channels : 1);
  }
  const DType dtype = fields.has("dtype") ? parse_dtype(fields.text("dtype")) : DType::float32;
  const TensorDesc output =
      TensorDesc("", shape, dtype).with_layout(layout).with_quantization(quantization_in(fields));
  return fields.has("format") ? output.with_format(parse_format(fields.text("format"))) : output;
}

/// The last size of a plane's shape, which has no such axis if this is 1.
int depth_of(tbuf_pixel_format format, int plane) {
  return plane == 0 ? convert::component_of(format, 0).step
                    : frame::coarsest_component(format, plane).step;
}

/// A plane's sizes, with an axis for the batch and one for the depth whether or not it has them.
std::optional<std::array<std::int64_t, 4>> sizes_of(const TensorDesc& plane, bool has_batch_axis) {
  std::array<std::int64_t, 4> sizes{1, 1, 1, 1};
  const std::size_t first = has_batch_axis ? 0 : 1;
  const std::size_t end = first + plane.get_shape().size();
  if (plane.get_dtype() != DType::uint8 || plane.get_format() != Format::linear || end < 3 ||
      end > 4) {
    return std::nullopt;
  }
  std::ranges::copy(plane.get_shape(), sizes.begin() + first);
  return sizes;
}

/// Only a plane of single bytes with three axes is in doubt, between [N, H, W] and [H, W, 1].
bool has_batch_axis(const TensorDesc& first_plane, int depth) {
  const std::vector<std::int64_t>& shape = first_plane.get_shape();
  if (shape.size() != 3 || depth != 1) return shape.size() == 4;
  const std::string& layout = first_plane.get_layout();
  return layout.empty() ? shape[0] == 1 || shape[2] != 1 : layout.front() != 'H';
}

/// The plane's axes must be in this order, if it names them.
bool has_axes_in_order(const TensorDesc& plane, bool has_batch_axis) {
  const std::string& layout = plane.get_layout();
  const std::size_t rows = has_batch_axis ? 1 : 0;
  const auto is_at = [&](char letter, std::size_t axis) {
    return layout.find(letter) == layout.npos || layout.find(letter) == axis;
  };
  return is_at('H', rows) && is_at('W', rows + 1);
}

}  // namespace

std::shared_ptr<OpState> PreprocessOp::create(const Fields& fields) {
  return with_context([&] { return std::make_shared<PreprocessOp>(fields); }, preprocess_context);
}

PreprocessOp::PreprocessOp(Fields given)
    : OpState(preprocess_op_name, "1"), fields_(std::move(given)) {
  const FieldTable table(fields_);
  const plugin::FieldReader fields = table.reader();
  fields.allow_only({"pixel_format", "color",     "crop",   "width",      "height",
                     "channels",     "fit",       "filter", "antialias",  "order",
                     "pad",          "mean",      "stddev", "dtype",      "layout",
                     "format",       "fix_point", "scale",  "zero_point", "axis"});
  pixel_format_ = parse_pixel_format(fields.text("pixel_format"));
  if (fields.has("color")) color_ = parse_color_space(fields.text("color"));
  crop_ = crop_in(fields);
  options_ = options_in(fields);
  one_output_ = one_output_in(fields);

  // These two refuse whatever a call of `preprocess` would.
  tbuf_preprocessing work = frame::Output(*one_output_, 0, options_.mean, options_.stddev).work();
  frame::apply_options(options_, work);
}

PreprocessOp::Frames PreprocessOp::frames_in(const std::vector<TensorDesc>& planes) const {
  const tbuf_pixel_format format = frame::code_of(pixel_format_);
  const int plane_count = frame::plane_count(format);
  if (std::cmp_not_equal(planes.size(), plane_count)) {
    fail(ErrorCode::invalid_argument, "it takes an input for each plane, and ",
         to_string(pixel_format_), " has ", plane_count, ", not ", planes.size());
  }
  Frames frames{has_batch_axis(planes[0], depth_of(format, 0)), -1, -1, -1};
  for (int plane = 0; plane < plane_count; ++plane) {
    const auto part = [plane](std::int64_t side) {
      return plane == 0 || side < 0 ? side : (side + 1) / 2;
    };
    const int depth = depth_of(format, plane);
    const std::array<std::int64_t, 4> wanted{frames.count, part(frames.height), part(frames.width),
                                             depth};
    const auto sizes = sizes_of(planes[plane], frames.has_batch_axis);
    const auto agree = [](std::int64_t a, std::int64_t b) { return a == b || a < 0 || b < 0; };
    if (!sizes || !std::ranges::equal(*sizes, wanted, agree) ||
        !has_axes_in_order(planes[plane], frames.has_batch_axis)) {
      const auto spelt = [&](int axis) {
        return wanted[axis] < 0 ? std::string(1, "NHW"[axis]) : concat(wanted[axis]);
      };
      fail(ErrorCode::invalid_argument, "plane ", plane, " of ", to_string(pixel_format_),
           " must be uint8 [", frames.has_batch_axis ? spelt(0) + ", " : "", spelt(1), ", ",
           spelt(2), depth == 1 ? "" : concat(", ", depth), "], and is ",
           planes[plane].to_string());
    }
    if (plane == 0) frames = {frames.has_batch_axis, (*sizes)[0], (*sizes)[1], (*sizes)[2]};
  }
  if (frames.width >= 0 && frames.height >= 0) check_size(frames);
  return frames;
}

void PreprocessOp::check_size(const Frames& frames) const {
  const auto refuse = [&](ErrorCode code, const auto&... reason) {
    fail(code, to_string(pixel_format_), " frame of ", frames.width, "x", frames.height, ": ",
         reason...);
  };
  const tbuf_pixel_format format = frame::code_of(pixel_format_);
  if (std::min(frames.width, frames.height) < 1 ||
      std::max(frames.width, frames.height) > TBUF_MAX_FRAME_SIDE) {
    refuse(ErrorCode::invalid_argument, "each side must be from 1 to ", TBUF_MAX_FRAME_SIDE);
  }
  if (convert::is_yuv(format) && frame::plane_count(format) == 1 && frames.width % 2 != 0) {
    refuse(ErrorCode::invalid_argument, "its pixels come in pairs, so the width must be even");
  }
  if (crop_ &&
      (crop_->x > frames.width - crop_->width || crop_->y > frames.height - crop_->height)) {
    refuse(ErrorCode::out_of_range, "the crop of ", crop_->width, "x", crop_->height, " at (",
           crop_->x, ", ", crop_->y, ") reaches outside it");
  }
}

Rect PreprocessOp::area_of(const Frames& frames) const {
  return crop_.value_or(
      Rect{0, 0, static_cast<int>(frames.width), static_cast<int>(frames.height)});
}

TensorDesc PreprocessOp::describe(std::int64_t count) const {
  std::vector<std::int64_t> shape = one_output_->get_shape();
  const std::size_t batch_axis = one_output_->get_layout().find('N');
  if (batch_axis != std::string::npos) {
    shape[batch_axis] = count;
  } else if (count != 1 && count != -1) {
    fail(ErrorCode::invalid_argument, "it is given ", count, " frames, and the layout ",
         one_output_->get_layout(), " has no N");
  }
  return one_output_->with_shape(std::move(shape));
}

std::vector<TensorDesc> PreprocessOp::describe_outputs(
    const std::vector<TensorDesc>& inputs) const {
  return with_context([&] { return std::vector{describe(frames_in(inputs).count)}; },
                      preprocess_context);
}

}  // namespace tbuf::detail
