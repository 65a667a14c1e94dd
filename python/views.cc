// A Tensor's indexing, `reshape` and `transpose`, spelt as in NumPy.
#include <algorithm>

#include "python/binding.h"

namespace tbuf::python {
namespace {

template <class... Parts>
[[noreturn]] void refuse_index(const Parts&... parts) {
  throw nb::index_error(concat(parts...).c_str());
}

/// Takes the parts of an index one by one, from the first axis on.
class Indexer {
 public:
  explicit Indexer(const Tensor& tensor) : view_(tensor), letters_(desc_of(tensor).get_layout()) {}

  void keep_axes(std::size_t count) {
    for (; count > 0; --count, ++axis_) {
      shape_.push_back(view_.size(axis_));
      if (!letters_.empty()) layout_ += letters_[axis_];
    }
  }

  void add_axis() { shape_.push_back(1); }

  void take_slice(const nb::slice& slice) {
    const auto [begin, end, step, count] = slice.compute(view_.size(axis_));
    if (step < 0 && count > 1) {
      throw nb::value_error(
          "a Tensor's slice cannot step backward; reverse numpy() of it, or convert() it with "
          "reverse_channels");
    }
    view_ = count > 1 ? view_.slice(axis_, begin, end, step)
                      : view_.slice(axis_, count == 0 ? 0 : begin, count == 0 ? 0 : begin + 1);
    keep_axes(1);
  }

  void take_position(nb::handle given) {
    if (PyBool_Check(given.ptr()) || PyIndex_Check(given.ptr()) == 0 || is_array(given)) {
      refuse_type("an index holds integers, slices, ... and None, which give a view", given);
    }
    const std::int64_t index = PyNumber_AsSsize_t(given.ptr(), PyExc_IndexError);
    if (PyErr_Occurred() != nullptr) throw nb::python_error();
    const std::int64_t size = view_.size(axis_);
    if (index < -size || index >= size) {
      refuse_index("index ", index, " is outside axis ", axis_, ", whose size is ", size);
    }
    const std::int64_t first = index < 0 ? index + size : index;
    view_ = view_.slice(axis_++, first, first + 1);
  }

  Tensor finish() {
    keep_axes(view_.ndim() - axis_);
    const Tensor result = view_.reshape(shape_);
    // An axis that None added has no letter.
    return viewed_as(result,
                     desc_of(result).with_layout(layout_.size() == shape_.size() ? layout_ : ""));
  }

 private:
  static bool is_array(nb::handle object) {
    return !PyLong_Check(object.ptr()) &&
           nb::cast<int>(nb::getattr(object, "ndim", nb::int_(0))) > 0;
  }

  Tensor view_;  // It keeps every axis until the end.
  const std::string letters_;
  int axis_ = 0;
  Shape shape_;
  std::string layout_;
};

Tensor get_item(const Tensor& self, nb::handle key) {
  const nb::tuple parts =
      nb::isinstance<nb::tuple>(key) ? nb::borrow<nb::tuple>(key) : nb::make_tuple(key);
  std::size_t ellipses = 0;
  std::size_t named_axes = 0;
  for (const nb::handle part : parts) {
    if (!part.is_none()) ++(part.is(nb::ellipsis()) ? ellipses : named_axes);
  }
  if (ellipses > 1) refuse_index("an index has only one ...");
  if (named_axes > self.ndim()) {
    refuse_index("the index names ", named_axes, " axes, and the tensor has ", self.ndim());
  }
  Indexer indexer(self);
  for (const nb::handle part : parts) {
    if (part.is_none()) {
      indexer.add_axis();
    } else if (part.is(nb::ellipsis())) {
      indexer.keep_axes(self.ndim() - named_axes);
    } else if (nb::isinstance<nb::slice>(part)) {
      indexer.take_slice(nb::borrow<nb::slice>(part));
    } else {
      indexer.take_position(part);
    }
  }
  return indexer.finish();
}

/// Repeats a tensor to fill `shape` by NumPy's rule, which goes by position and not by letter.
Tensor broadcast(const Tensor& given, const Shape& shape) {
  Shape sizes = given.shape();
  while (sizes.size() > shape.size() && sizes.front() == 1) sizes.erase(sizes.begin());
  if (sizes.size() < shape.size()) sizes.insert(sizes.begin(), shape.size() - sizes.size(), 1);
  if (!std::ranges::equal(sizes, shape,
                          [](auto from, auto to) { return from == to || from == 1; })) {
    throw nb::value_error(nb::str("cannot broadcast shape {} to {}")
                              .format(as_tuple(given.shape()), as_tuple(shape))
                              .c_str());
  }
  const Tensor aligned =
      (is_linear(given) ? given : linear_copy(given, given.device())).reshape(sizes);
  Shape strides = desc_of(aligned).get_strides();
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (sizes[axis] != shape[axis]) strides[axis] = 0;
  }
  return viewed_as(aligned,
                   desc_of(aligned).with_layout("").with_shape(shape).with_strides(strides));
}

void set_item(const Tensor& self, nb::handle key, nb::handle value) {
  Tensor target = get_item(self, key);
  // A device fills itself, with nothing to upload.
  if (std::int64_t whole = 0; nb::try_cast(value, whole, false)) {
    return without_gil([&] { target.fill(whole); });
  }
  if (double real = 0; nb::try_cast(value, real, false)) {
    return without_gil([&] { target.fill(real); });
  }
  const Tensor from = broadcast(source_from(value).tensor, target.shape());
  without_gil(
      [&] { TensorBuffer::copy_tensor_buffer(from.buffer().get(), target.buffer().get()); });
}

/// Takes `f(2, 3)` and `f((2, 3))` alike.
template <class Integer>
std::vector<Integer> integers_from(const char* what, const nb::args& given) {
  std::vector<Integer> values;
  if (nb::try_cast(given, values) || (given.size() == 1 && nb::try_cast(given[0], values))) {
    return values;
  }
  throw nb::type_error(
      concat(what, " integers, or one sequence of them, not ", nb::repr(given).c_str()).c_str());
}

Tensor reshape(const Tensor& self, const nb::args& sizes, std::optional<bool> copy) {
  const Shape shape = integers_from<std::int64_t>("a shape is", sizes);
  if (copy != true) {
    try {
      return self.reshape(shape);
    } catch (const Error&) {
      // A copy helps only where the elements are out of row-major order.
      if (copy == false || (desc_of(self).is_dense() && is_linear(self))) throw;
    }
  }
  return linear_copy(self, self.device()).reshape(shape);
}

std::int64_t length_of(const Tensor& self) {
  if (self.ndim() == 0) throw nb::type_error("a Tensor with no axes has no length and no items");
  return self.size(0);
}

}  // namespace

void bind_views(nb::class_<Tensor> tensor) {
  tensor.def("__len__", &length_of)
      .def("__getitem__", &get_item, "key"_a.none())
      .def("__setitem__", &set_item, "key"_a.none(), "value"_a.none())
      .def("__iter__",
           [](nb::pointer_and_handle<Tensor> self) {
             length_of(*self.p);
             return nb::steal(PySeqIter_New(self.h.ptr()));
           })
      .def("reshape", &reshape, "shape"_a, "copy"_a = nb::none(),
           "A view if strides allow one, and otherwise a copy. One size may be -1.")
      .def(
          "transpose",
          [](const Tensor& self, const nb::args& axes) {
            if (axes.size() == 1 && axes[0].is_none()) return self.transpose();
            return self.transpose(integers_from<int>("the axes are", axes));
          },
          "A view with the axes in this order, or reversed.")
      .def_prop_ro("T", [](const Tensor& self) { return self.transpose(); });
}

}  // namespace tbuf::python
