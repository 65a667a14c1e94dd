// Passing a tensor's memory to another process or driver, as a file descriptor.
#include <fcntl.h>
#include <nanobind/stl/unique_ptr.h>
#include <unistd.h>

#include <algorithm>

#include "python/binding.h"

namespace tbuf::python {
namespace {

using HandleType = MemoryHandle::Type;

/// In the order in which an export tries them.
constexpr std::pair<HandleType, std::string_view> handle_types[] = {
    {HandleType::memfd, "memfd"},
    {HandleType::dma_buf, "dma_buf"},
    {HandleType::opaque_fd, "opaque_fd"}};

HandleType parse_handle_type(const std::string& name) {
  for (const auto& [type, known] : handle_types) {
    if (known == name) return type;
  }
  fail(ErrorCode::invalid_argument, "a handle's type is memfd, dma_buf or opaque_fd, not '", name,
       "'");
}

/// A descriptor that it owns, with all that an import needs beside it.
class OwnedHandle {
 public:
  OwnedHandle(const MemoryHandle& handle, const TensorDesc& desc, std::optional<std::string> uri)
      : handle_(handle), desc_(desc), uri_(std::move(uri)) {}
  OwnedHandle(const OwnedHandle&) = delete;
  OwnedHandle& operator=(const OwnedHandle&) = delete;
  ~OwnedHandle() { close(); }

  int fileno() const {
    if (!is_open_) throw nb::value_error("the MemoryHandle is closed");
    return static_cast<int>(handle_.value);
  }

  void close() {
    if (std::exchange(is_open_, false)) ::close(static_cast<int>(handle_.value));
  }

  std::string type() const {
    return std::string(std::ranges::find(handle_types, handle_.type, [](auto entry) {
                         return entry.first;
                       })->second);
  }
  std::uint64_t offset() const { return handle_.offset; }
  const TensorDesc& desc() const { return desc_; }

  Tensor import_on(nb::handle device) const {
    // Another thread may close the handle once the GIL is released.
    const OwnedHandle held({handle_.type, duplicate(fileno()), offset()}, desc_, uri_);
    const Device target = device_from(device.is_none() ? nb::cast(uri_) : nb::borrow(device));
    return without_gil(
        [&] { return Tensor(TensorBuffer::import_memory(desc_, held.handle_, target)); });
  }

  /// multiprocessing's `DupFd` carries the descriptor to one receiver.
  nb::tuple state() const {
    return nb::make_tuple(type(), imported("multiprocessing.reduction", "DupFd")(fileno()),
                          offset(), state_of(desc_), uri_);
  }

  static std::uint64_t duplicate(int descriptor) {
    const int copy = fcntl(descriptor, F_DUPFD_CLOEXEC, 0);
    if (copy < 0) {
      PyErr_SetFromErrno(PyExc_OSError);
      throw nb::python_error();
    }
    return copy;
  }

 private:
  const MemoryHandle handle_;
  const TensorDesc desc_;
  const std::optional<std::string> uri_;  // Where it came from, if that is known.
  bool is_open_ = true;
};

/// Only multiprocessing's pickler can take a descriptor along, so only it is taught to.
void teach_multiprocessing() {
  static bool is_taught = false;
  if (is_taught) return;
  const nb::handle type = nb::type<OwnedHandle>();
  imported("multiprocessing.reduction", "register")(
      type, nb::cpp_function([type](const OwnedHandle& self) {
        return nb::make_tuple(imported("copyreg", "__newobj__"), nb::make_tuple(type),
                              self.state());
      }));
  is_taught = true;
}

void make_handle(OwnedHandle* self, const std::string& type, int descriptor, Shape shape,
                 nb::handle dtype, std::uint64_t offset, std::optional<Shape> strides) {
  teach_multiprocessing();
  const HandleType kind = parse_handle_type(type);
  const TensorDesc desc = TensorDesc("tensor", std::move(shape), dtype_from(dtype))
                              .with_strides(std::move(strides).value_or(Shape()));
  new (self) OwnedHandle({kind, OwnedHandle::duplicate(descriptor), offset}, desc, std::nullopt);
}

void restore_handle(OwnedHandle* self, nb::handle state) {
  teach_multiprocessing();
  const HandleType type = parse_handle_type(nb::cast<std::string>(state[0]));
  const auto offset = nb::cast<std::uint64_t>(state[2]);
  const TensorDesc desc = desc_from_state(state[3]);
  auto uri = nb::cast<std::optional<std::string>>(state[4]);
  const auto descriptor = nb::cast<std::uint64_t>(state[1].attr("detach")());
  fcntl(static_cast<int>(descriptor), F_SETFD, FD_CLOEXEC);
  new (self) OwnedHandle({type, descriptor, offset}, desc, std::move(uri));
}

/// If the device has no type for this memory, the error gives each distinct reason.
MemoryHandle export_any_type(TensorBuffer& buffer) {
  if (buffer.get_device().address_space() == AddressSpace::host) {
    return buffer.export_memory(HandleType::memfd);
  }
  std::string reasons;
  for (const auto& [type, name] : handle_types) {
    try {
      return buffer.export_memory(type);
    } catch (const Error& error) {
      if (error.code() != ErrorCode::unsupported) throw;
      if (reasons.find(error.what()) != std::string::npos) continue;
      reasons += concat(reasons.empty() ? "" : "; ", error.what());
    }
  }
  fail(ErrorCode::unsupported, reasons);
}

std::unique_ptr<OwnedHandle> export_handle(const Tensor& self,
                                           const std::optional<std::string>& type) {
  teach_multiprocessing();
  TensorBuffer& buffer = *self.buffer();
  const MemoryHandle handle = without_gil([&] {
    return type ? buffer.export_memory(parse_handle_type(*type)) : export_any_type(buffer);
  });
  return std::make_unique<OwnedHandle>(handle, desc_of(self), self.device().uri());
}

}  // namespace

void bind_sharing(nb::module_& module, nb::class_<Tensor> tensor) {
  nb::class_<OwnedHandle>(module, "MemoryHandle",
                          "A tensor's memory as a file descriptor, which multiprocessing can send.")
      .def("__init__", &make_handle, "type"_a, "fd"_a, "shape"_a, "dtype"_a, nb::kw_only(),
           "offset"_a = 0, "strides"_a = nb::none(),
           "Describes the memory of a descriptor, which is duplicated and stays yours.")
      .def_prop_ro("type", &OwnedHandle::type)
      .def_prop_ro("offset", &OwnedHandle::offset, "The bytes before the first element.")
      .def("fileno", &OwnedHandle::fileno)
      .def("close", &OwnedHandle::close, "Closes the descriptor now, and not when it is collected.")
      .def("__reduce__",
           [](const OwnedHandle&) {
             throw nb::type_error(
                 "a pickle cannot hold a MemoryHandle's descriptor; send the handle through "
                 "multiprocessing, or its fileno() with socket.send_fds");
           })
      .def("__setstate__", &restore_handle)
      .def("__repr__", [](const OwnedHandle& self) {
        return concat("<MemoryHandle ", self.type(), " of ", self.desc().to_string(), ">");
      });

  tensor.def("export_memory", &export_handle, "type"_a = nb::none(),
             "A handle from which another process imports this memory, with no copy.");
  module.def("import_memory", &OwnedHandle::import_on, "handle"_a, "device"_a = nb::none(),
             "Uses a handle's memory, by default on the device that exported it.");
}

}  // namespace tbuf::python
