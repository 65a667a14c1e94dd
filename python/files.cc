// Reading and writing tensor files.
#include <nanobind/stl/map.h>

#include "python/binding.h"

namespace tbuf::python {
namespace {

namespace fs = std::filesystem;

// A name comes from the file or from its path, so it may be in any encoding, as a path may.
nb::list names_of(const TensorFile& file) {
  nb::list names;
  for (const std::string& name : file.names()) {
    names.append(nb::bytes(name.data(), name.size()).attr("decode")("utf-8", "surrogateescape"));
  }
  return names;
}

TensorDesc describe_by_name(const TensorFile& file, const nb::str& name) {
  const nb::bytes bytes(name.attr("encode")("utf-8", "surrogateescape"));
  return file.describe({bytes.c_str(), bytes.size()});
}

LoadOptions load_options(nb::handle dtype, std::optional<Shape> shape) {
  return {.dtype = dtype.is_none() ? std::nullopt : std::optional(dtype_from(dtype)),
          .shape = std::move(shape),
          .kind = MemoryKind::device};
}

Tensor load_tensor(const fs::path& path, nb::handle device, std::optional<std::string> name,
                   nb::handle dtype, std::optional<Shape> shape) {
  const Device target = device_from(device);
  LoadOptions options = load_options(dtype, std::move(shape));
  options.tensor = std::move(name);
  return without_gil([&] { return Tensor(load(path, target, options)); });
}

Tensor load_rows(const TensorFile& file, const nb::str& name, nb::handle device,
                 const std::optional<nb::slice>& rows) {
  const Device target = device_from(device);
  TensorDesc desc = describe_by_name(file, name);
  std::size_t first = 0;
  if (rows) {
    Shape shape = desc.get_shape();
    if (shape.empty()) fail(ErrorCode::invalid_argument, desc.to_string(), " has no rows");
    const auto [start, stop, step, count] = rows->compute(shape.front());
    if (step != 1) fail(ErrorCode::invalid_argument, "the step of `rows` must be 1, not ", step);
    if (count > 0) first = desc.get_element_num() / shape.front() * start;
    shape.front() = static_cast<std::int64_t>(count);
    desc = desc.with_shape(shape);
  }
  return without_gil([&] {
    auto buffer = TensorBuffer::create(desc, target, MemoryKind::device);
    file.read(desc.get_name(), *buffer, first);
    return Tensor(std::move(buffer));
  });
}

void save_tensors(const fs::path& path, nb::handle given,
                  const std::optional<std::map<std::string, std::string>>& metadata,
                  bool compress) {
  std::vector<Tensor> tensors;
  if (is_mapping(given)) {
    for (const auto& [name, array] : items_of(given)) {
      const Tensor tensor = source_from(array).tensor;
      tensors.push_back(viewed_as(tensor, desc_of(tensor).with_name(name)));
    }
  } else {
    tensors.push_back(source_from(given).tensor);
  }
  without_gil([&] {
    TensorFileWriter writer(path);
    if (metadata) writer.set_metadata(*metadata);
    writer.set_compressed(compress);
    for (const Tensor& tensor : tensors) writer.add(*tensor.buffer());
    writer.commit();
  });
}

}  // namespace

void bind_files(nb::module_& module) {
  module.def("load", &load_tensor, "path"_a, "device"_a = nb::none(), nb::kw_only(),
             "name"_a = nb::none(), "dtype"_a = nb::none(), "shape"_a = nb::none(),
             "Reads one tensor into a device's memory.");
  module.def(
      "save", &save_tensors, "path"_a, "tensors"_a, nb::kw_only(), "metadata"_a = nb::none(),
      "compress"_a = false,
      "Writes one array, or a mapping of them as .safetensors or .npz: whole, or not at all.");

  nb::class_<TensorFile>(module, "TensorFile", "An open file, whose tensors are loaded on demand.")
      .def(
          "__init__",
          [](TensorFile* self, const fs::path& path, nb::handle dtype, std::optional<Shape> shape) {
            const LoadOptions options = load_options(dtype, std::move(shape));
            without_gil([&] { new (self) TensorFile(path, options); });
          },
          "path"_a, nb::kw_only(), "dtype"_a = nb::none(), "shape"_a = nb::none())
      .def_prop_ro("names", &names_of)
      .def_prop_ro("metadata", &TensorFile::metadata)
      .def("describe", &describe_by_name, "name"_a)
      .def("load", &load_rows, "name"_a, "device"_a = nb::none(), nb::kw_only(),
           "rows"_a = nb::none(), "Reads a tensor, or only a slice of its first axis.");
}

}  // namespace tbuf::python
