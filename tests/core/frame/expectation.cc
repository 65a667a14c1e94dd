#include "tests/core/frame/expectation.h"

#include <algorithm>
#include <cmath>

#include "tbuf/convert/frame_arithmetic.h"
#include "tests/core/frame/reference.h"

namespace tbuf::frame_cases {
namespace {

// Rounding costs half a level, and the fixed-point weights and factors the rest.
constexpr double tolerance = 0.75;

/// An element's index along each letter of "NHWC".
using Position = std::array<int, 4>;

int index_along(const TensorDesc& desc, std::size_t axis, const Position& position) {
  return position[std::string_view("NHWC").find(desc.get_layout()[axis])];
}

int vector_width(const TensorDesc& desc) {
  return std::array{1, 2, 4, 16, 32, 8, 16}[static_cast<int>(desc.get_format())];
}

std::int64_t element_at(const TensorDesc& desc, const Position& position) {
  std::int64_t element = 0;
  for (std::size_t axis = 0; axis < desc.get_shape().size(); ++axis) {
    const int index = index_along(desc, axis, position);
    const int lanes = desc.get_layout()[axis] == 'C' ? vector_width(desc) : 1;
    element += index / lanes * desc.get_strides()[axis] + index % lanes;
  }
  return element;
}

/// What a converting copy makes of a level.
convert::Bits element_for(const Case& call, const Position& position, int level) {
  const auto for_channel = [&](const std::vector<float>& values, float absent) {
    return values.empty() ? absent : values[position[3] % values.size()];
  };
  convert::Recipe recipe{TBUF_ARITHMETIC_FLOAT32, TBUF_UINT8,
                         static_cast<tbuf_dtype>(call.output.get_dtype())};
  recipe.normalizes = true;
  recipe.mean = for_channel(call.options.mean, 0);
  recipe.factor = 1 / for_channel(call.options.stddev, 1);
  if (const Quantization& given = call.output.get_quantization()) {
    const int at = given.axis() ? index_along(call.output, *given.axis(), position) : 0;
    recipe.quantize = {static_cast<tbuf_quantization_kind>(given.kind()), given.position(),
                       given.scales()[at], given.zero_points()[at]};
  }
  return convert::convert_element(recipe, level);
}

}  // namespace

void apply_options(const Case& call, tbuf_preprocessing& work) {
  work.filter = static_cast<tbuf_filter>(call.options.filter);
  work.antialias = call.options.antialias && call.options.filter != Filter::nearest ? 1 : 0;
  work.order = static_cast<tbuf_channel_order>(call.options.order);
  std::ranges::copy(call.options.pad.levels, work.pad);
}

tbuf_preprocessing_item describe_item(const Case& call, const Crop& crop) {
  const Picture& picture = call.pictures[crop.picture];
  const auto [source, target] = reference_mapping(call, crop);
  tbuf_preprocessing_item item{
      sizeof item,
      static_cast<tbuf_pixel_format>(picture.format),
      static_cast<tbuf_color_space>(picture.color),
      {crop.area.x + source.x, crop.area.y + source.y, source.width, source.height},
      {target.x, target.y, target.width, target.height}};
  std::ranges::transform(picture.planes, item.pitches, &PlaneBytes::pitch);
  return item;
}

Expectation::Expectation(const Case& call) : name_(call.to_string()), stored_(call.before) {
  for (int index = 0; index < std::ssize(call.crops); ++index) add_item(call, index);
  // A converting copy that fills a tensor also zeroes its spare half byte.
  const std::size_t count = call.output.get_element_num();
  if (bit_width(call.output.get_dtype()) == 4 && count % 2 == 1 &&
      std::ssize(call.crops) == call.size('N')) {
    stored_.back() &= 0xF;
  }
}

void Expectation::add_item(const Case& call, int index) {
  const Crop& crop = call.crops[index];
  tbuf_preprocessing work{.channels = call.size('C')};
  apply_options(call, work);
  const tbuf_preprocessing_item item = describe_item(call, crop);
  std::vector<const std::uint8_t*> planes;
  for (const PlaneBytes& plane : call.pictures[crop.picture].planes) {
    planes.push_back(plane.bytes.data());
  }
  const std::vector<double> reference = reference_levels(call, crop);
  auto exact = reference.begin();
  for (int y = 0; y < call.size('H'); ++y) {
    for (int x = 0; x < call.size('W'); ++x) {
      const convert::Pixel levels = convert::levels_at(work, item, planes.data(), x, y);
      for (int c = 0; c < work.channels || c % vector_width(call.output) != 0; ++c) {
        const Position position{index, y, x, c};
        convert::Bits bits = 0;
        if (c < work.channels) {
          worst_error_ = std::max(worst_error_, std::abs(levels.values[c] - *exact++));
          bits = element_for(call, position, levels.values[c]);
        }
        convert::store_element(stored_.data(), bit_width(call.output.get_dtype()),
                               element_at(call.output, position), bits);
      }
    }
  }
}

testing::AssertionResult Expectation::is_met_by(const Bytes& stored) const {
  if (worst_error_ > tolerance) {
    return testing::AssertionFailure()
           << "the definition is " << worst_error_ << " levels from the reference: " << name_;
  }
  if (stored == stored_) return testing::AssertionSuccess();
  const auto [seen, wanted] = std::ranges::mismatch(stored, stored_);
  return testing::AssertionFailure() << "byte " << seen - stored.begin() << " is " << int{*seen}
                                     << ", not " << int{*wanted} << ": " << name_;
}

}  // namespace tbuf::frame_cases
