// The module, with its errors, its devices and the arguments that many calls take.
#include <nanobind/operators.h>

#include <map>

#include "python/binding.h"

namespace tbuf::python {

void refuse_type(const std::string& expected, nb::handle given) {
  throw nb::type_error(concat(expected, ", not ", nb::inst_name(given).c_str()).c_str());
}

bool is_mapping(nb::handle object) {
  return nb::isinstance<nb::dict>(object) ||
         nb::isinstance(object, imported("collections.abc", "Mapping"));
}

Device device_from(nb::handle device) {
  if (nb::isinstance<Device>(device)) return nb::cast<const Device&>(device);
  if (device.is_none()) return without_gil([] { return Device::open(); });
  std::string uri;
  if (!nb::try_cast(device, uri)) refuse_type("a device is a Device or a URI", device);
  return without_gil([&] { return Device::open(uri); });
}

DType dtype_from(nb::handle dtype) {
  // NumPy would read None as float64.
  if (dtype.is_none()) refuse_type("a dtype is a name or a NumPy type", dtype);
  if (nb::isinstance<nb::str>(dtype)) return parse_dtype(nb::cast<std::string>(dtype));
  return parse_dtype(nb::str(imported("numpy", "dtype")(dtype)).c_str());
}

nb::object dtype_name(DType dtype) {
  static auto& names = *new std::map<DType, nb::object>;
  if (const auto found = names.find(dtype); found != names.end()) return found->second;
  nb::object name = imported("tensorbuf._dtype", "DType")(to_string(dtype));
  return names.emplace(dtype, std::move(name)).first->second;
}

std::vector<std::pair<std::string, nb::object>> items_of(nb::handle mapping) {
  std::vector<std::pair<std::string, nb::object>> items;
  for (const nb::handle key : mapping) {
    std::string name;
    if (!nb::try_cast(key, name)) refuse_type("a tensor's name is a str", key);
    items.emplace_back(std::move(name), mapping[key]);
  }
  return items;
}

std::shared_ptr<PyObject> keep(nb::handle object) {
  // The last user may be another library's thread, or outlive the interpreter.
  return {object.inc_ref().ptr(), [](PyObject* kept) {
            if (!nb::is_alive()) return;
            const nb::gil_scoped_acquire held;
            Py_DECREF(kept);
          }};
}

namespace {

const char* name_of(ErrorCode code) {
  switch (code) {
    case ErrorCode::invalid_argument:
      return "invalid_argument";
    case ErrorCode::out_of_range:
      return "out_of_range";
    case ErrorCode::unavailable:
      return "unavailable";
    case ErrorCode::unsupported:
      return "unsupported";
    case ErrorCode::out_of_memory:
      return "out_of_memory";
    case ErrorCode::io:
      return "io";
    case ErrorCode::hazard:
      return "hazard";
    case ErrorCode::device:
      break;
  }
  return "device";
}

void raise_error(const std::exception_ptr& thrown, void* error_type) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    if (raise_callables_exception(error)) return;
    const nb::handle type(static_cast<PyObject*>(error_type));
    // A driver's words or a path may be in any encoding.
    const nb::object message = nb::bytes(error.what()).attr("decode")("utf-8", "backslashreplace");
    const nb::object raised = type(message);
    raised.attr("code") = name_of(error.code());
    PyErr_SetObject(type.ptr(), raised.ptr());
  }
}

void bind_error(nb::module_& module) {
  // This reference is never given up, as the translator is never removed.
  PyObject* const type =
      PyErr_NewExceptionWithDoc("tensorbuf.Error", "A failure of the library. `code` is its kind.",
                                PyExc_RuntimeError, nullptr);
  if (type == nullptr) throw nb::python_error();
  module.attr("Error") = nb::handle(type);
  nb::register_exception_translator(raise_error, type);
}

void bind_devices(nb::module_& module) {
  nb::class_<Device>(module, "Device", "An open device. With no URI, the default one.")
      .def(
          "__init__", [](Device* self, nb::handle uri) { new (self) Device(device_from(uri)); },
          "uri"_a = nb::none())
      .def_prop_ro("uri", &Device::uri)
      .def_prop_ro("backend", &Device::backend)
      .def_prop_ro("description", &Device::description)
      .def(nb::self == nb::self)  // NOLINT(misc-redundant-expression)
      .def("__hash__", [](const Device& self) { return nb::hash(nb::cast(self.uri())); })
      .def("__repr__",
           [](const Device& self) { return nb::str("Device({!r})").format(self.uri()); });

  nb::class_<DeviceInfo>(module, "DeviceInfo", "A device, or a backend that has none.")
      .def_ro("uri", &DeviceInfo::uri)
      .def_ro("backend", &DeviceInfo::backend)
      .def_ro("description", &DeviceInfo::description)
      .def_ro("available", &DeviceInfo::available)
      .def_ro("reason", &DeviceInfo::reason)
      .def("__repr__", [](const DeviceInfo& self) {
        return concat("<DeviceInfo ", self.uri, ": ",
                      self.available ? self.description : "unavailable: " + self.reason, ">");
      });

  module.def("devices", &devices, nb::call_guard<nb::gil_scoped_release>(),
             "Lists every device, and says why the unavailable ones are.");
}

/// The method is written in Python, and imported when first used.
void bind_run_async(nb::handle runner) {
  nb::cpp_function_def(
      [](nb::handle self, nb::handle inputs, nb::handle outputs) {
        return imported("tensorbuf._futures", "run_async")(self, inputs, outputs);
      },
      nb::scope(runner), nb::name("run_async"), nb::is_method(), "inputs"_a,
      "outputs"_a = nb::none(), "Queues `run`, and returns a future that asyncio can await.");
}

}  // namespace
}  // namespace tbuf::python

NB_MODULE(tensorbuf, module) {  // NOLINT(performance-unnecessary-value-param)
  using namespace tbuf::python;
  // Another library may hold a Tensor until after the interpreter has ended.
  nb::set_leak_warnings(false);
  module.doc() = "One tensor buffer over CPU, CUDA, XRT and physical memory.";
  module.attr("__version__") = TBUF_VERSION;
  bind_error(module);
  bind_devices(module);
  bind_quantization(module);
  const nb::class_<tbuf::Tensor> tensor = bind_tensor(module);
  bind_views(tensor);
  bind_values(tensor);
  bind_numpy(tensor);
  bind_exchange(module, tensor);
  bind_sharing(module, tensor);
  bind_files(module);
  bind_frames(module);
  bind_runner(module);
  bind_run_async(module.attr("Runner"));
  bind_pickling();
}
