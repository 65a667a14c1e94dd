#include "tests/model/machine.h"

#include <cstdlib>

#include "tbuf/abi/op_adapter.h"
#include "tests/conformance/planted_backend.h"

namespace tbuf::model {
namespace {

struct AddOne {
  static constexpr const char* name = "add_one";
  static constexpr const char* version = "1";

  explicit AddOne(const plugin::FieldReader& /*fields*/) {}

  void describe_outputs(plugin::Tensors inputs, const plugin::TensorList& outputs) {
    outputs.add(*inputs[0]);
  }

  void enqueue(const plugin::Call& call) {
    const auto& shape = call.input(0).tensor().shape;
    for (std::int64_t item = 0; item < shape[0]; ++item) {
      const auto* const from = call.input(0).item<const std::uint8_t>(item);
      auto* const to = call.output(0).item<std::uint8_t>(item);
      for (std::int64_t i = 0; i < shape[1] * shape[2]; ++i) to[i] = from[i] + 1;
    }
  }
};

}  // namespace

Machine::Machine() {
  static std::once_flag registered;
  std::call_once(registered, [] {
    register_backend(conformance::planted_backend());
    register_op(plugin::op_creator<AddOne>());
  });
  for (const char* uri : device_uris) devices_.push_back(Device::open(uri));
  if (const char* const uri = std::getenv("TBUF_MODEL_DEVICE")) {
    static const Device kept_open = Device::open(uri);
    devices_[planted] = kept_open;
  }
  for (const DeviceId device : stream_devices) streams_.emplace_back(devices_[device]);
  // The library holds no work back from a vendor's stream whose handle the program has taken.
  streams_.back().native_handle();
}

Runner& Machine::runner(DeviceId device, int stream) {
  const std::scoped_lock lock(mutex_);
  std::unique_ptr<Runner>& runner = runners_[{device, stream}];
  if (!runner) {
    const Pipeline pipeline{.inputs = {TensorDesc("in", {-1, -1, -1}, DType::uint8)},
                            .steps = {{Op(AddOne::name), {"in"}, {"out"}}}};
    runner = Runner::create(pipeline, devices_[device]);
  }
  return *runner;
}

}  // namespace tbuf::model
