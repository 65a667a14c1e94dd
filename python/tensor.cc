// Tensor: making one, and copying between them.
#include "python/binding.h"

namespace tbuf::python {

Tensor copy_of(const Tensor& tensor, const TensorDesc& desc, const Device& device,
               const CopyOptions& options) {
  return without_gil([&] {
    const Tensor copy(TensorBuffer::create(desc.with_strides({}), device, MemoryKind::device));
    TensorBuffer::copy_tensor_buffer(tensor.buffer().get(), copy.buffer().get(), options);
    return copy;
  });
}

Tensor linear_copy(const Tensor& tensor, const Device& device) {
  return copy_of(tensor, desc_of(tensor).with_format(Format::linear), device);
}

std::vector<float> values_of(const PerChannel& given) {
  if (!given) return {};
  const float* one = std::get_if<float>(&*given);
  return one != nullptr ? std::vector{*one} : std::get<0>(*given);
}

namespace {

void allocate(Tensor* self, const Shape& shape, nb::handle dtype, nb::handle device) {
  const DType type = dtype_from(dtype);
  const Device target = device_from(device);
  new (self) Tensor(without_gil([&] { return Tensor(shape, type, target); }));
}

Tensor wrap_device(std::uint64_t address, Shape shape, nb::handle dtype, nb::handle device,
                   std::optional<Shape> strides, nb::handle owner) {
  const TensorDesc desc = TensorDesc("tensor", std::move(shape), dtype_from(dtype))
                              .with_strides(std::move(strides).value_or(Shape()));
  const Device home = device_from(device);
  return Tensor(TensorBuffer::wrap_device(desc, address, home,
                                          [kept = keep(owner)]() mutable { kept.reset(); }));
}

Tensor to_device(const Tensor& self, nb::handle device) {
  const Device target = device_from(device);
  return without_gil([&] { return self.to_device(target); });
}

void warn_of_truncation(const TensorDesc& result) {
  if (is_floating_point(result.get_dtype()) || result.get_quantization()) return;
  const std::string message =
      concat("mean and stddev give fractions, which ", to_string(result.get_dtype()),
             " cannot hold; pass dtype=\"float32\", or pass dtype=\"",
             to_string(result.get_dtype()), "\" to truncate them");
  if (PyErr_WarnEx(PyExc_UserWarning, message.c_str(), 1) != 0) throw nb::python_error();
}

Tensor convert(const Tensor& self, nb::handle dtype, const std::optional<std::string>& layout,
               const std::optional<Quantization>& quantization, const PerChannel& mean,
               const PerChannel& stddev, bool reverse_channels, nb::handle device) {
  TensorDesc desc = desc_of(self);
  if (layout) {
    const Op permute("convert", Fields().set("layout", *layout));
    desc = permute.describe_outputs({desc})[0].with_name(desc.get_name());
  }
  desc = desc.with_strides({});
  if (!dtype.is_none()) desc = desc.with_dtype(dtype_from(dtype));
  if (quantization) desc = desc.with_quantization(*quantization);
  const CopyOptions options{values_of(mean), values_of(stddev), reverse_channels};
  if (dtype.is_none() && !(options.mean.empty() && options.stddev.empty())) {
    warn_of_truncation(desc);
  }
  return copy_of(self, desc, device.is_none() ? self.device() : device_from(device), options);
}

void copy_from(const Tensor& self, nb::handle source, const PerChannel& mean,
               const PerChannel& stddev, bool reverse_channels) {
  const Tensor from = source_from(source).tensor;
  const CopyOptions options{values_of(mean), values_of(stddev), reverse_channels};
  without_gil(
      [&] { TensorBuffer::copy_tensor_buffer(from.buffer().get(), self.buffer().get(), options); });
}

}  // namespace

nb::class_<Tensor> bind_tensor(nb::module_& module) {
  nb::class_<Tensor> type(module, "Tensor", nb::type_slots(buffer_protocol),
                          "Elements in a device's memory.");
  bind_description(type);
  type.def("__init__", &allocate, "shape"_a, "dtype"_a, "device"_a = nb::none(),
           "Allocates, with any contents.")
      .def_prop_ro("device", &Tensor::device)
      .def_prop_ro("ndim", &Tensor::ndim)
      .def_prop_ro("size", &Tensor::numel, "The number of elements.")
      .def_prop_ro("nbytes", &Tensor::bytes)
      .def_prop_ro("strides",
                   [](const Tensor& self) { return as_tuple(desc_of(self).get_strides()); })
      .def_prop_ro("read_only", [](const Tensor& self) { return self.buffer()->is_read_only(); })
      .def_prop_ro(
          "address",
          [](const Tensor& self) {
            return self.empty() ? 0 : self.buffer()->device_address().first;
          },
          "The first element's, as its device sees it.")
      .def(
          "with_layout",
          [](const Tensor& self, const std::string& layout) {
            return viewed_as(self, desc_of(self).with_layout(layout));
          },
          "layout"_a, "The same memory, with a letter for each dimension.")
      .def(
          "with_quantization",
          [](const Tensor& self, const std::optional<Quantization>& quantization) {
            return viewed_as(
                self, desc_of(self).with_quantization(quantization.value_or(Quantization())));
          },
          "quantization"_a.none(), "The same memory, whose integers stand for real numbers.")
      .def("to", &to_device, "device"_a, "Shares the memory if it is there, and otherwise copies.")
      .def("convert", &convert, "dtype"_a = nb::none(), nb::kw_only(), "layout"_a = nb::none(),
           "quantization"_a = nb::none(), "mean"_a = nb::none(), "stddev"_a = nb::none(),
           "reverse_channels"_a = false, "device"_a = nb::none(),
           "Permutes, dequantises, normalises and quantises into new memory, in one pass.")
      .def("copy_from", &copy_from, "source"_a, nb::kw_only(), "mean"_a = nb::none(),
           "stddev"_a = nb::none(), "reverse_channels"_a = false,
           "Converts an array into this tensor's dtype, layout and quantisation, in one pass.")
      // Dask weighs results by this.
      .def("__sizeof__",
           [](const Tensor& self) { return sizeof self + (self.is_host() ? self.bytes() : 0); });

  module.def("wrap_device", &wrap_device, "address"_a, "shape"_a, "dtype"_a, "device"_a,
             nb::kw_only(), "strides"_a = nb::none(), "owner"_a = nb::none(),
             "Uses memory that something else allocated, and keeps `owner` for as long.");
  return type;
}

}  // namespace tbuf::python
