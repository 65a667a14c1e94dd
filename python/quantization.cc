// Quantization, whose parameters may be spelt as a model's file spells them.
#include <nanobind/operators.h>

#include <algorithm>
#include <cmath>

#include "python/binding.h"

namespace tbuf::python {
namespace {

/// A number, or a row of them in any dtype. Axes of size 1 may stand around the row.
struct Parameter {
  std::vector<double> values;
  bool is_number;

  Parameter(const char* name, nb::handle given) {
    const Tensor tensor = source_from(given).tensor;
    if (std::ranges::count_if(tensor.shape(), [](auto size) { return size > 1; }) > 1) {
      fail(ErrorCode::invalid_argument, name, " is a number or a row of them, and has ",
           tensor.ndim(), " axes");
    }
    values.resize(tensor.numel());
    is_number = tensor.ndim() == 0;
    const auto wide =
        TensorBuffer::wrap_host({name, tensor.shape(), DType::float64}, values.data());
    without_gil([&] { TensorBuffer::copy_tensor_buffer(tensor.buffer().get(), wide.get()); });
  }
};

std::vector<std::int32_t> zero_points_from(nb::handle given) {
  std::vector<std::int32_t> points;
  if (given.is_none()) return points;
  for (const double value : Parameter("zero_point", given).values) {
    if (value != std::trunc(value) || value < INT32_MIN || value > INT32_MAX) {
      fail(ErrorCode::invalid_argument, "zero_point ", value, " is not a 32-bit integer");
    }
    points.push_back(static_cast<std::int32_t>(value));
  }
  return points;
}

Quantization make_affine(nb::handle scale, nb::handle zero_point, std::optional<int> axis) {
  const Parameter given("scale", scale);
  std::vector<float> scales(given.values.begin(), given.values.end());
  std::vector<std::int32_t> points = zero_points_from(zero_point);
  if (scales.size() == 1 && points.size() <= 1 && (given.is_number || !axis)) {
    return Quantization::affine(scales[0], points.empty() ? 0 : points[0]);
  }
  if (!axis) throw nb::type_error("several scales or zero points need an axis");
  return Quantization::affine(std::move(scales), std::move(points), *axis);
}

}  // namespace

void bind_quantization(nb::module_& module) {
  nb::class_<Quantization> type(module, "Quantization", "real = (integer - zero_point) * scale");
  type.def_static("fix_point", &Quantization::fix_point, "position"_a,
                  "Scale 2**-position, with ties rounded upward.")
      .def_static("affine", &make_affine, "scale"_a, "zero_point"_a = nb::none(), nb::kw_only(),
                  "axis"_a = nb::none(),
                  "ONNX's QuantizeLinear, with one scale or one for each index of `axis`.")
      .def_prop_ro("scales", &Quantization::scales)
      .def_prop_ro("zero_points", &Quantization::zero_points)
      .def_prop_ro("axis", &Quantization::axis)
      .def(nb::self == nb::self)  // NOLINT(misc-redundant-expression)
      .def("__repr__", [](const Quantization& self) {
        return concat("<Quantization ", self.to_string(), ">");
      });
  type.attr("__hash__") = nb::none();
}

}  // namespace tbuf::python
