// Reading and writing tensor files.
#include "python/binding.h"

namespace tbuf::python {
namespace {

namespace fs = std::filesystem;

Tensor load_tensor(const fs::path& path, nb::handle device, std::optional<std::string> name,
                   nb::handle dtype, std::optional<Shape> shape) {
  const Device target = device_from(device);
  const LoadOptions options{
      .tensor = std::move(name),
      .dtype = dtype.is_none() ? std::nullopt : std::optional(dtype_from(dtype)),
      .shape = std::move(shape),
      .kind = MemoryKind::device};
  return without_gil([&] { return Tensor(load(path, target, options)); });
}

void save_tensors(const fs::path& path, nb::handle given) {
  std::vector<Tensor> tensors;
  if (is_mapping(given)) {
    for (const auto& [name, array] : items_of(given)) {
      const Tensor tensor = tensor_from(array);
      tensors.push_back(viewed_as(tensor, desc_of(tensor).with_name(name)));
    }
  } else {
    tensors.push_back(tensor_from(given));
  }
  if (tensors.empty()) fail(ErrorCode::invalid_argument, "there are no tensors to save");
  std::vector<std::pair<fs::path, TensorBuffer*>> files;
  files.reserve(tensors.size());
  for (const Tensor& tensor : tensors) files.emplace_back(path, tensor.buffer().get());
  without_gil([&] { save(files); });
}

}  // namespace

void bind_files(nb::module_& module) {
  module.def("load", &load_tensor, "path"_a, "device"_a = nb::none(), nb::kw_only(),
             "name"_a = nb::none(), "dtype"_a = nb::none(), "shape"_a = nb::none(),
             "Reads one tensor into a device's memory. The extension picks the format.");
  module.def("save", &save_tensors, "path"_a, "tensors"_a,
             "Writes one array, or a mapping of them as .safetensors: whole, or not at all.");
}

}  // namespace tbuf::python
