#include "python/runner_input.h"

#include <algorithm>

namespace tbuf::python {
namespace {

/// The letters by which `struct` spells a dtype. An array's item size decides among them.
std::string_view struct_letters(DType dtype) {
  switch (dtype) {
    case DType::boolean:
      return "?";
    case DType::int8:
    case DType::int16:
    case DType::int32:
    case DType::int64:
      return "bhilq";
    case DType::uint8:
    case DType::uint16:
    case DType::uint32:
    case DType::uint64:
      return "BHILQ";
    case DType::float16:
    case DType::float32:
    case DType::float64:
      return "efd";
    default:
      return "";
  }
}

bool holds_dtype(const Py_buffer& view, DType dtype) {
  const std::string_view format = view.format != nullptr ? view.format : "";
  return format.size() == 1 && struct_letters(dtype).find(format[0]) != std::string_view::npos &&
         view.itemsize * 8 == bit_width(dtype);
}

}  // namespace

RunnerInput::~RunnerInput() {
  borrowed_.reset();
  if (view_.obj != nullptr) PyBuffer_Release(&view_);
}

void RunnerInput::take(nb::handle array, RunnerPort& port) {
  if (nb::isinstance<Tensor>(array)) {
    held_ = nb::cast<const Tensor&>(array);
    return;
  }
  if (borrow(array, port)) return;
  Source source = source_from(array, port.declared.get_dtype());
  if (source.is_copy) port.bytes_copied += source.tensor.bytes();
  held_ = std::move(source.tensor);
}

/// Takes a dense array of the declared dtype through the buffer protocol, which costs a fraction of
/// what DLPack does.
bool RunnerInput::borrow(nb::handle array, RunnerPort& port) {
  if (PyObject_CheckBuffer(array.ptr()) == 0) return false;
  if (PyObject_GetBuffer(array.ptr(), &view_, PyBUF_C_CONTIGUOUS | PyBUF_FORMAT) != 0) {
    PyErr_Clear();
    view_.obj = nullptr;
    return false;
  }
  const DType dtype = port.declared.get_dtype();
  if (!holds_dtype(view_, dtype)) return false;
  const std::span shape(view_.shape, view_.ndim);
  if (!port.last_array || !std::ranges::equal(shape, port.last_array->get_shape())) {
    port.last_array.emplace(port.declared.get_name(), Shape(shape.begin(), shape.end()), dtype);
  }
  borrowed_ = TensorBuffer::wrap_host(*port.last_array, static_cast<const void*>(view_.buf));
  return true;
}

}  // namespace tbuf::python
