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

const TensorDesc& RunnerPort::describe(std::span<const Py_ssize_t> shape) {
  constexpr std::size_t places = 251;
  recent.resize(places);
  std::size_t hash = 0;
  for (const Py_ssize_t size : shape) hash = hash * 31 + size;
  std::optional<TensorDesc>& known = recent[hash % places];
  if (known && std::ranges::equal(shape, known->get_shape())) return *known;
  return known.emplace(declared.get_name(), Shape(shape.begin(), shape.end()),
                       declared.get_dtype());
}

RunnerInput::Loan::~Loan() {
  buffer.reset();
  if (view.obj != nullptr) PyBuffer_Release(&view);
}

TensorBuffer* buffer_of(nb::handle object) {
  static auto* const type = reinterpret_cast<PyTypeObject*>(nb::type<Tensor>().ptr());
  const bool is_tensor = PyObject_TypeCheck(object.ptr(), type) != 0 && nb::inst_ready(object);
  return is_tensor ? nb::inst_ptr<Tensor>(object)->buffer().get() : nullptr;
}

void RunnerInput::take(nb::handle array, RunnerPort& port) {
  buffer_ = buffer_of(array);
  if (buffer_ != nullptr) {
    tensor_ = nb::borrow(array);
  } else if (borrow(array, port)) {
    buffer_ = loan_->buffer.get();
  } else {
    Source source = source_from(array, port.declared.get_dtype());
    if (source.is_copy) port.bytes_copied += source.tensor.bytes();
    tensor_ = nb::cast(std::move(source.tensor));
    buffer_ = buffer_of(tensor_);
  }
}

/// Takes a dense array of the declared dtype through the buffer protocol, which costs a fraction of
/// what DLPack does.
bool RunnerInput::borrow(nb::handle array, RunnerPort& port) {
  if (PyObject_CheckBuffer(array.ptr()) == 0) return false;
  auto loan = std::make_unique<Loan>();
  Py_buffer& view = loan->view;
  if (PyObject_GetBuffer(array.ptr(), &view, PyBUF_C_CONTIGUOUS | PyBUF_FORMAT) != 0) {
    PyErr_Clear();
    view.obj = nullptr;
    return false;
  }
  if (!holds_dtype(view, port.declared.get_dtype())) return false;
  loan->buffer = TensorBuffer::wrap_host(port.describe(std::span(view.shape, view.ndim)),
                                         static_cast<const void*>(view.buf));
  loan_ = std::move(loan);
  return true;
}

}  // namespace tbuf::python
