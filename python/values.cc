// A Tensor's stored values as Python's numbers, lists and text.
#include "python/binding.h"

namespace tbuf::python {
namespace {

/// `raise` makes the exception for a tensor that has no single value.
nb::object only_value(const Tensor& tensor, nb::builtin_exception (*raise)(const char*)) {
  if (tensor.numel() != 1) {
    throw raise(concat(desc_of(tensor).to_string(), " has ", tensor.numel(),
                       " elements, so it is not one number")
                    .c_str());
  }
  return plain_numpy_of(tensor).attr("item")();
}

nb::object item_of(const Tensor& tensor) { return only_value(tensor, nb::value_error); }

nb::object index_of(const Tensor& tensor) {
  if (tensor.ndim() != 0 || !is_integer(tensor.dtype())) {
    throw nb::type_error(
        concat("an index is an integer with no axes, not ", desc_of(tensor).to_string()).c_str());
  }
  return item_of(tensor);
}

/// Compares with a number, or two scalars with each other. Other tensors are equal only to
/// themselves, so that lists and dicts can hold them.
template <int relation>
nb::object compare_values(const Tensor& self, nb::handle other) {
  const bool are_scalars = self.ndim() == 0 && nb::isinstance<Tensor>(other) &&
                           nb::cast<const Tensor&>(other).ndim() == 0;
  if (!are_scalars && !PyLong_Check(other.ptr()) && !PyFloat_Check(other.ptr())) {
    return nb::not_implemented();
  }
  const nb::object left = self.ndim() == 0 ? item_of(self) : plain_numpy_of(self);
  const nb::object right =
      are_scalars ? item_of(nb::cast<const Tensor&>(other)) : nb::borrow(other);
  PyObject* const result = PyObject_RichCompare(left.ptr(), right.ptr(), relation);
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

nb::object format_value(nb::pointer_and_handle<Tensor> self, const nb::str& spec) {
  if (self.p->ndim() > 0) return imported("builtins", "object").attr("__format__")(self.h, spec);
  return imported("builtins", "format")(item_of(*self.p), spec);
}

nb::object represent(nb::pointer_and_handle<Tensor> self) {
  const std::string heading =
      concat("Tensor ", desc_of(*self.p).to_string(), " on ", self.p->device().uri());
  // Slices of these may be refused, so they are fetched whole.
  const bool slices_freely = is_linear(*self.p) && bit_width(self.p->dtype()) >= 8;
  return imported("tensorbuf._display", "represent")(self.h, heading, slices_freely,
                                                     nb::cpp_function(&plain_numpy_of));
}

}  // namespace

void bind_values(nb::class_<Tensor> tensor) {
  tensor.def("item", &item_of, "The stored value of a tensor that has one element.")
      .def(
          "tolist", [](const Tensor& self) { return plain_numpy_of(self).attr("tolist")(); },
          "The stored values, as nested lists.")
      // Programs write `if tensor:` to tell one from None, so only a single value can be false.
      .def("__bool__",
           [](const Tensor& self) { return self.numel() != 1 || nb::bool_(item_of(self)); })
      .def("__int__", [](const Tensor& self) { return nb::int_(only_value(self, nb::type_error)); })
      .def("__float__",
           [](const Tensor& self) { return nb::float_(only_value(self, nb::type_error)); })
      .def("__index__", &index_of)
      .def("__round__",
           [](const Tensor& self, const nb::args& digits) {
             return imported("builtins", "round")(only_value(self, nb::type_error), *digits);
           })
      // Without this, `bytes` would take an integer scalar for a length.
      .def("__bytes__",
           [](nb::handle self) {
             return imported("builtins", "memoryview")(self).attr("tobytes")();
           })
      .def("__eq__", &compare_values<Py_EQ>, nb::is_operator())
      .def("__ne__", &compare_values<Py_NE>, nb::is_operator())
      .def("__lt__", &compare_values<Py_LT>, nb::is_operator())
      .def("__le__", &compare_values<Py_LE>, nb::is_operator())
      .def("__gt__", &compare_values<Py_GT>, nb::is_operator())
      .def("__ge__", &compare_values<Py_GE>, nb::is_operator())
      .def("__format__", &format_value)
      .def("__repr__", &represent);
}

}  // namespace tbuf::python
