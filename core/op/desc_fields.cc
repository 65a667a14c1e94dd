#include "core/op/desc_fields.h"

#include <cmath>
#include <limits>

#include "core/base/text.h"
#include "core/op/field_table.h"
#include "tbuf/buffer/tensor_buffer.h"

namespace tbuf::detail {
namespace {

template <class T>
bool holds(double number) {
  if constexpr (std::is_floating_point_v<T>) {
    return std::abs(number) <= std::numeric_limits<T>::max();
  } else {
    const double limit = std::ldexp(1, std::min(std::numeric_limits<T>::digits, 53));
    return number == std::trunc(number) && number >= -limit && number < limit;
  }
}

/// A model of 16-bit floats has scales of that type too.
std::vector<double> doubles_in(const plugin::FieldReader& fields, const char* name) {
  const tbuf_field_type type = fields.type(name);
  if (type != TBUF_FLOAT16 && type != TBUF_BFLOAT16) return fields.numbers(name);
  const std::span<const std::byte> halves = fields.bytes(name);
  std::vector<double> numbers(halves.size() / 2);
  const TensorDesc desc(name, {std::ssize(numbers)}, static_cast<DType>(type));
  TensorBuffer::copy_tensor_buffer(
      TensorBuffer::wrap_host(desc, halves.data()).get(),
      TensorBuffer::wrap_host(desc.with_dtype(DType::float64), numbers.data()).get());
  return numbers;
}

/// An array of any integers will do.
std::vector<std::int64_t> shape_in(const plugin::FieldReader& fields) {
  if (fields.type("shape") != TBUF_INT64) return numbers_in<std::int64_t>(fields, "shape");
  const std::span<const std::int64_t> sizes = fields.values<std::int64_t>("shape");
  return {sizes.begin(), sizes.end()};
}

}  // namespace

template <class T>
std::vector<T> numbers_in(const plugin::FieldReader& fields, const char* name) {
  std::vector<T> result;
  if (!fields.has(name)) return result;
  for (const double number : doubles_in(fields, name)) {
    if (!holds<T>(number)) {
      fail(ErrorCode::invalid_argument, "field '", name, "' holds ", number, ", and takes ",
           to_string(dtype_of<T>()));
    }
    result.push_back(static_cast<T>(number));
  }
  return result;
}
template std::vector<float> numbers_in(const plugin::FieldReader&, const char*);
template std::vector<int> numbers_in(const plugin::FieldReader&, const char*);

std::optional<int> integer_in(const plugin::FieldReader& fields, const char* name) {
  if (!fields.has(name)) return std::nullopt;
  const std::vector<int> all = numbers_in<int>(fields, name);
  if (all.size() != 1) {
    fail(ErrorCode::invalid_argument, "field '", name, "' holds ", all.size(), " values, not 1");
  }
  return all[0];
}

Quantization quantization_in(const plugin::FieldReader& fields) {
  const auto refuse = [](const char* rule) { fail(ErrorCode::invalid_argument, rule); };
  const std::optional<int> position = integer_in(fields, "fix_point");
  if (!fields.has("scale")) {
    if (fields.has("zero_point") || fields.has("axis")) refuse("zero_point and axis need a scale");
    return position ? Quantization::fix_point(*position) : Quantization();
  }
  if (position) refuse("give either fix_point or scale, not both");
  const std::vector<float> scales = numbers_in<float>(fields, "scale");
  if (const std::optional<int> axis = integer_in(fields, "axis")) {
    return Quantization::affine(scales, numbers_in<std::int32_t>(fields, "zero_point"), *axis);
  }
  if (scales.size() != 1) refuse("a list of scales needs an axis");
  return Quantization::affine(scales[0], integer_in(fields, "zero_point").value_or(0));
}

TensorDesc desc_from_fields(const Fields& fields) {
  const FieldTable table(fields);
  const plugin::FieldReader reader = table.reader();
  reader.allow_only(
      {"name", "shape", "dtype", "layout", "format", "fix_point", "scale", "zero_point", "axis"});
  TensorDesc desc(std::string(reader.text("name")), shape_in(reader),
                  parse_dtype(reader.text("dtype")));
  if (reader.has("layout")) desc = desc.with_layout(reader.text("layout"));
  if (reader.has("format")) desc = desc.with_format(parse_format(reader.text("format")));
  return desc.with_quantization(quantization_in(reader));
}

Fields desc_to_fields(const TensorDesc& desc) {
  Fields fields;
  fields.set("name", desc.get_name()).set("shape", desc.get_shape());
  fields.set("dtype", to_string(desc.get_dtype()));
  if (!desc.get_layout().empty()) fields.set("layout", desc.get_layout());
  if (desc.get_format() != Format::linear) fields.set("format", to_string(desc.get_format()));

  const Quantization& quantization = desc.get_quantization();
  if (quantization.kind() == Quantization::Kind::fix_point) {
    fields.set("fix_point", std::int64_t{quantization.position()});
  } else if (quantization) {
    const auto& scales = quantization.scales();
    const auto& zero_points = quantization.zero_points();
    fields.set("scale", std::vector<double>(scales.begin(), scales.end()));
    fields.set("zero_point", std::vector<std::int64_t>(zero_points.begin(), zero_points.end()));
    if (quantization.axis()) fields.set("axis", std::int64_t{*quantization.axis()});
  }
  return fields;
}

void require_dense_input(const TensorDesc& input) {
  if (!input.is_dense()) {
    fail(ErrorCode::invalid_argument, "declare the input ", input.to_string(),
         " with no strides; its buffer may have any");
  }
}

}  // namespace tbuf::detail
