#include "ops/onnxruntime/session.h"

#include <cstring>

namespace tbuf::onnxruntime {

void ValueList::clear() {
  names.clear();
  values.clear();
}

void ValueList::add(const std::string& name, OrtValue* value) {
  names.push_back(name.c_str());
  values.push_back(value);
}

HostSession::HostSession(OrtSession* session)
    : session_(session),
      memory_(
          make<OrtMemoryInfo>(api().CreateCpuMemoryInfo, OrtDeviceAllocator, OrtMemTypeDefault)) {}

Owned<OrtStatus> HostSession::run(const ValueList& inputs, ValueList& outputs) const {
  return Owned<OrtStatus>(api().Run(session_, nullptr, inputs.names.data(), inputs.values.data(),
                                    inputs.values.size(), outputs.names.data(),
                                    outputs.values.size(), outputs.values.data()));
}

void HostSession::copy(std::uint64_t to, std::uint64_t from, std::size_t size) const {
  std::memmove(reinterpret_cast<void*>(to), reinterpret_cast<const void*>(from), size);
}

}  // namespace tbuf::onnxruntime
