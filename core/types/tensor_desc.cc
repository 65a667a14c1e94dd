#include "tbuf/types/tensor_desc.h"

#include <limits>

#include "core/base/text.h"
#include "core/types/geometry.h"

namespace tbuf {
namespace {

constexpr std::array format_names{"linear", "chw2", "chw4", "chw16", "chw32", "hwc8", "hwc16"};
constexpr std::string_view fix_point_key = "fix_point";

template <class... Parts>
[[noreturn]] void refuse(const std::string& name, const Parts&... parts) {
  fail(ErrorCode::invalid_argument, "tensor ", quote(name), ": ", parts...);
}

void check_shape(const std::string& name, const std::vector<std::int64_t>& shape) {
  if (shape.size() > max_rank) refuse(name, "rank ", shape.size(), " is above ", max_rank);
  if (std::ranges::any_of(shape, [](std::int64_t size) { return size < -1; })) {
    refuse(name, "shape ", bracketed(shape), " has a negative size; only -1 means dynamic");
  }
}

void check_layout(const std::string& name, const std::string& layout, std::size_t rank) {
  if (layout.empty()) return;
  if (layout.size() != rank) {
    refuse(name, "layout ", quote(layout), " has ", layout.size(), " letters, but the rank is ",
           rank);
  }
  for (const char label : layout) {
    if (label < 'A' || label > 'Z' || std::ranges::count(layout, label) > 1) {
      refuse(name, "layout ", quote(layout), " must be letters that all differ, such as NCHW");
    }
  }
}

void check_strides(const std::string& name, const std::vector<std::int64_t>& strides,
                   const std::vector<std::int64_t>& shape, Format format) {
  if (strides.empty()) return;
  if (strides.size() != shape.size() || std::ranges::min(strides) < 0) {
    refuse(name, "strides ", bracketed(strides), " must be one for each dimension of ",
           bracketed(shape), ", and none negative");
  }
  if (std::ranges::min(shape) < 0) refuse(name, "a dynamic shape cannot have strides");
  if (format != Format::linear) refuse(name, "format ", to_string(format), " cannot have strides");
}

bool holds(DType dtype, std::int32_t value) {
  const bool is_signed = dtype == DType::int4 || dtype == DType::int8 || dtype == DType::int16 ||
                         dtype == DType::int32 || dtype == DType::int64;
  const std::int64_t count = std::int64_t{1} << std::min(bit_width(dtype), 32);
  return is_signed ? value >= -count / 2 && value < count / 2 : value >= 0 && value < count;
}

/// Returns it with its axis counted from the front.
Quantization checked(const std::string& name, Quantization quantization,
                     const std::vector<std::int64_t>& shape, DType dtype) {
  if (!quantization) return quantization;
  if (!is_integer(dtype)) refuse(name, "only integers can be quantised, not ", to_string(dtype));
  for (const std::int32_t zero_point : quantization.zero_points()) {
    if (!holds(dtype, zero_point)) {
      refuse(name, "zero point ", zero_point, " does not fit in ", to_string(dtype));
    }
  }
  if (!quantization.axis()) return quantization;
  const int rank = static_cast<int>(shape.size());
  const int given = *quantization.axis();
  const int axis = given < 0 ? given + rank : given;
  const bool has_axis = axis >= 0 && axis < rank;
  // As in ONNX Runtime, a lone scale serves the whole tensor, whatever axis comes with it.
  if (quantization.scales().size() == 1 && (!has_axis || std::abs(shape[axis]) != 1)) {
    return Quantization::affine(quantization.scales()[0], quantization.zero_points()[0]);
  }
  if (!has_axis) refuse(name, "quantisation axis ", given, " is outside shape ", bracketed(shape));
  if (shape[axis] != -1 && std::cmp_not_equal(shape[axis], quantization.scales().size())) {
    refuse(name, "there are ", quantization.scales().size(), " scales, but axis ", axis, " of ",
           bracketed(shape), " has size ", shape[axis]);
  }
  return Quantization::affine(quantization.scales(), quantization.zero_points(), axis);
}

}  // namespace

std::string to_string(Format format) {
  const auto index = static_cast<std::size_t>(format);
  return index < format_names.size() ? format_names[index] : concat("format ", index);
}

Format parse_format(std::string_view name) {
  const auto* found = std::ranges::find(format_names, to_lower(trim(name)));
  if (found == format_names.end()) {
    fail(ErrorCode::invalid_argument, "unknown format ", quote(name), "; the formats are ",
         join(format_names));
  }
  return static_cast<Format>(found - format_names.begin());
}

TensorDesc::TensorDesc(std::string name, std::vector<std::int64_t> shape, DType dtype)
    : TensorDesc(State{std::move(name), std::move(shape), dtype}) {}

TensorDesc::TensorDesc(State state) {
  const std::string& name = state.name;
  if (bit_width(state.dtype) == 0) refuse(name, "unknown ", tbuf::to_string(state.dtype));
  if (static_cast<std::size_t>(state.format) >= format_names.size()) {
    refuse(name, "unknown ", tbuf::to_string(state.format));
  }
  check_shape(name, state.shape);
  check_layout(name, state.layout, state.shape.size());
  check_strides(name, state.given_strides, state.shape, state.format);
  if (state.format != Format::linear && state.shape.size() < 4) {
    refuse(name, "format ", tbuf::to_string(state.format), " needs a shape [N, C, H, W], not ",
           bracketed(state.shape));
  }
  state.quantization = checked(name, std::move(state.quantization), state.shape, state.dtype);
  state.geometry =
      detail::Geometry::make(name, state.shape, state.dtype, state.format, state.given_strides);
  if (state.geometry.dense) state.given_strides.clear();
  state_ = std::make_shared<const State>(std::move(state));
}

const std::string& TensorDesc::get_name() const { return state_->name; }
const std::vector<std::int64_t>& TensorDesc::get_shape() const { return state_->shape; }
DType TensorDesc::get_dtype() const { return state_->dtype; }
const std::string& TensorDesc::get_layout() const { return state_->layout; }
const Quantization& TensorDesc::get_quantization() const { return state_->quantization; }
Format TensorDesc::get_format() const { return state_->format; }
bool TensorDesc::is_dynamic() const { return state_->geometry.dynamic; }
bool TensorDesc::is_dense() const { return state_->geometry.dense; }

const std::vector<std::int64_t>& TensorDesc::get_strides() const {
  return state_->geometry.strides;
}

std::size_t TensorDesc::get_element_num() const {
  require_static(*this);
  return state_->geometry.element_num;
}

std::size_t TensorDesc::get_data_size() const {
  require_static(*this);
  return state_->geometry.data_size;
}

std::size_t TensorDesc::get_storage_size() const {
  require_static(*this);
  return state_->geometry.storage_size;
}

TensorDesc TensorDesc::with_name(std::string name) const {
  if (name == state_->name) return *this;
  State state = *state_;
  state.name = std::move(name);
  return TensorDesc(std::move(state));
}

TensorDesc TensorDesc::with_shape(std::vector<std::int64_t> shape) const {
  State state = *state_;
  state.shape = std::move(shape);
  state.given_strides.clear();
  return TensorDesc(std::move(state));
}

TensorDesc TensorDesc::with_dtype(DType dtype) const {
  if (dtype == state_->dtype) return *this;
  State state = *state_;
  state.dtype = dtype;
  state.quantization = {};
  return TensorDesc(std::move(state));
}

TensorDesc TensorDesc::with_layout(std::string_view layout) const {
  if (layout == state_->layout) return *this;
  State state = *state_;
  state.layout = trim(layout);
  for (char& label : state.layout) {
    if (label >= 'a' && label <= 'z') label -= 'a' - 'A';
  }
  return TensorDesc(std::move(state));
}

TensorDesc TensorDesc::with_quantization(Quantization quantization) const {
  if (quantization == state_->quantization) return *this;
  State state = *state_;
  state.quantization = std::move(quantization);
  return TensorDesc(std::move(state));
}

TensorDesc TensorDesc::with_format(Format format) const {
  if (format == state_->format) return *this;
  State state = *state_;
  state.format = format;
  return TensorDesc(std::move(state));
}

TensorDesc TensorDesc::with_strides(std::vector<std::int64_t> strides) const {
  if (strides == state_->given_strides) return *this;
  State state = *state_;
  state.given_strides = std::move(strides);
  return TensorDesc(std::move(state));
}

TensorDesc TensorDesc::with_attr(const std::string& key, Attr value) const {
  if (key == fix_point_key) {
    const auto* position = std::get_if<std::int64_t>(&value);
    if (position == nullptr || !std::in_range<int>(*position)) {
      refuse(get_name(), "attribute 'fix_point' must be a small integer");
    }
    return with_quantization(Quantization::fix_point(static_cast<int>(*position)));
  }
  State state = *state_;
  state.attrs.insert_or_assign(key, std::move(value));
  return TensorDesc(std::move(state));
}

bool TensorDesc::has_attr(std::string_view key) const {
  if (key == fix_point_key) return get_quantization().kind() == Quantization::Kind::fix_point;
  return state_->attrs.contains(key);
}

TensorDesc::Attr TensorDesc::find_attr(std::string_view key) const {
  if (!has_attr(key)) refuse(get_name(), "there is no attribute ", quote(key));
  if (key == fix_point_key) return get_quantization().position();
  return state_->attrs.find(key)->second;
}

void TensorDesc::refuse_attr_type(std::string_view key) const {
  const std::string value =
      std::visit([](const auto& held) { return concat(held); }, find_attr(key));
  refuse(get_name(), "attribute ", quote(key), " is ", quote(value),
         ", which the type asked for cannot hold");
}

std::string TensorDesc::to_string() const {
  std::string text =
      concat(quote(get_name()), " ", tbuf::to_string(get_dtype()), " ", bracketed(get_shape()));
  if (!get_layout().empty()) text += " " + get_layout();
  if (get_format() != Format::linear) text += " as " + tbuf::to_string(get_format());
  if (!is_dense()) text += ", strides " + bracketed(get_strides());
  if (get_quantization()) text += ", " + get_quantization().to_string();
  return text;
}

bool TensorDesc::operator==(const TensorDesc& other) const {
  const auto compared = [](const State& state) {
    return std::tie(state.name, state.shape, state.dtype, state.layout, state.quantization,
                    state.format, state.given_strides);
  };
  return state_ == other.state_ || compared(*state_) == compared(*other.state_);
}

}  // namespace tbuf
