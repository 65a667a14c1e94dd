// A backend and an op in one file, which take their name and their flaw from the name of the file:
// a copy called libtbuf_backend_old.so is too old.
#include <dlfcn.h>

#include "tbuf/abi/backend_adapter.h"
#include "tbuf/abi/op_adapter.h"

namespace {

using namespace tbuf::plugin;

struct Backend {
  static constexpr const char* name = "";
  static void list_devices(const DeviceList& list) { list.add("", "It has no memory"); }

  Backend(const Uri& /*uri*/, tbuf_device_info& /*info*/) {}
  void allocate(const tbuf_allocation& /*request*/, tbuf_memory& /*memory*/) {
    throw std::bad_alloc();
  }
  void release(const tbuf_memory& /*memory*/) {}
  void sync(const tbuf_span& /*span*/, tbuf_direction /*direction*/) {}
  void read(const tbuf_span& /*from*/, void* /*to*/) {}
  void write(const tbuf_span& /*to*/, const void* /*from*/) {}
};

struct Op {
  static constexpr const char* name = "";
  static constexpr const char* version = "1";

  explicit Op(const FieldReader& /*fields*/) {}
  void describe_outputs(Tensors inputs, const TensorList& outputs) { outputs.add(*inputs[0]); }
  void enqueue(const Call& /*call*/) {}
};

std::string own_name() {
  Dl_info library{};
  dladdr(reinterpret_cast<void*>(&own_name), &library);
  const std::string path = library.dli_fname;
  const std::size_t begin = path.rfind('_') + 1;
  return path.substr(begin, path.rfind('.') - begin);
}

template <class Table, class Slot>
const Table* with_flaw(const Table& sound, Slot Table::* required) {
  static const std::string name = own_name();
  static struct {
    Table table;
    std::array<std::uint64_t, 4> later_slots{1, 2, 3, 4};
  } grown{sound};
  Table& table = grown.table;
  table.name = name == "misnamed" ? "other" : name.c_str();
  if (name == "old") table.abi_version = TBUF_ABI_VERSION - 1;
  if (name == "new") table.abi_version = TBUF_ABI_VERSION + 1;
  if (name == "short") table.struct_size = 16;
  if (name == "grown") table.struct_size = sizeof grown;
  if (name == "hollow") table.*required = nullptr;
  if (name == "throwing") throw std::runtime_error("no licence");
  return name == "null" ? nullptr : &table;
}

}  // namespace

const tbuf_backend* tbuf_backend_entry() {
  return with_flaw(backend_table<Backend>(), &tbuf_backend::sync);
}

const tbuf_op_creator* const* tbuf_op_entry() {
  static const tbuf_op_creator* const list[] = {
      with_flaw(op_creator<Op>(), &tbuf_op_creator::enqueue), nullptr};
  return list[0] != nullptr ? list : nullptr;
}
