#include <algorithm>
#include <map>

#include "tbuf/abi/op_adapter.h"
#include "tests/model/program.h"

namespace tbuf::model {
namespace {

using Buffer = std::unique_ptr<TensorBuffer>;

struct AddOne {
  static constexpr const char* name = "add_one";
  static constexpr const char* version = "1";

  explicit AddOne(const plugin::FieldReader& /*fields*/) {}

  void describe_outputs(plugin::Tensors inputs, const plugin::TensorList& outputs) {
    outputs.add(*inputs[0]);
  }

  void enqueue(const plugin::Call& call) {
    const auto* const from = call.input(0).item<const std::uint8_t>(0);
    auto* const to = call.output(0).item<std::uint8_t>(0);
    for (std::size_t i = 0; i < job_size; ++i) to[i] = from[i] + 1;
  }
};

TensorDesc desc_of(const Region& region) {
  return {plugin::concat("b", region.buffer),
          {1, static_cast<std::int64_t>(region.size)},
          DType::uint8};
}

class Executor {
 public:
  explicit Executor(const Program& program) : program_(program), homes_(program.buffers.size()) {
    for (const char* uri : device_uris) devices_.push_back(Device::open(uri));
    for (const int device : stream_devices) streams_.emplace_back(devices_[device]);
  }

  Reads run() {
    for (const Step& step : program_.steps) take(step);
    for (const Stream& stream : streams_) stream.synchronize();
    return reads_;
  }

 private:
  struct Home {
    Buffer owner;
    std::vector<Buffer> parts;  ///< Kept, since a wrapper's end would wait for its work.
  };

  TensorBuffer* reach(const Region& region) {
    Home& home = homes_[region.buffer];
    home.parts.push_back(region.by_address
                             ? TensorBuffer::wrap_device(
                                   desc_of(region), home.owner->data_phy({0, region.offset}).first,
                                   home.owner->get_device())
                             : home.owner->view(desc_of(region), region.offset));
    return home.parts.back().get();
  }

  volatile std::uint8_t* pointer(const Region& region) {
    const std::uint64_t address = homes_[region.buffer].owner->data({0, region.offset}).first;
    return reinterpret_cast<volatile std::uint8_t*>(address);
  }

  // A runner orders its own jobs, so each stream has one to itself.
  Runner& runner_for(const Step& step) {
    [[maybe_unused]] static const bool registered =
        (register_op(plugin::op_creator<AddOne>()), true);
    const int device = program_.buffers[step.from.buffer].device;
    std::unique_ptr<Runner>& runner = runners_[{device, step.stream}];
    if (!runner) {
      const Pipeline pipeline{.inputs = {desc_of(step.from).with_name("in")},
                              .steps = {{Op(AddOne::name), {"in"}, {"out"}}}};
      runner = Runner::create(pipeline, devices_[device]);
    }
    return *runner;
  }

  void host_write(const Step& step) {
    const Bytes bytes = bytes_of(step);
    if (step.seed % 2 == 0) return reach(step.to)->copy_from_host(0, bytes.data(), bytes.size(), 0);
    auto scope = reach(step.to)->write<std::uint8_t>();
    std::ranges::copy(bytes, scope.begin());
    scope.commit();
  }

  void host_read(const Step& step) {
    Bytes& bytes = reads_.emplace_back(step.from.size);
    if (step.seed % 2 == 0) return reach(step.from)->copy_to_host(0, bytes.data(), bytes.size(), 0);
    std::ranges::copy(reach(step.from)->read<std::uint8_t>(), bytes.begin());
  }

  void take(const Step& step) {
    std::optional<Stream> stream;
    if (step.stream != no_stream) stream = streams_[step.stream];
    Home& target = homes_[step.to.buffer];
    switch (step.action) {
      case Action::allocate: {
        const Allocation& allocation = program_.buffers[step.to.buffer];
        target.owner =
            TensorBuffer::create(desc_of(step.to), devices_[allocation.device], allocation.kind);
        return;
      }
      case Action::free:
        target.parts.clear();
        return target.owner.reset();
      case Action::raw_write: {
        volatile std::uint8_t* to = pointer(step.to);
        for (const std::uint8_t byte : bytes_of(step)) *to++ = byte;
        return;
      }
      case Action::raw_read: {
        const volatile std::uint8_t* from = pointer(step.from);
        for (std::uint8_t& byte : reads_.emplace_back(step.from.size)) byte = *from++;
        return;
      }
      case Action::host_write:
        return host_write(step);
      case Action::host_read:
        return host_read(step);
      case Action::fill:
        return reach(step.to)->fill_bytes(bytes_of(step)[0], stream);
      case Action::copy:
        return TensorBuffer::copy_tensor_buffer(reach(step.from), reach(step.to), {}, stream);
      case Action::run:
        if (!stream) return runner_for(step).run({reach(step.from)}, {reach(step.to)});
        runner_for(step).execute_async({reach(step.from)}, {reach(step.to)}, stream);
        return;
      case Action::sync_for_write:
        return target.owner->sync_for_write(step.to.offset, step.to.size);
      case Action::sync_for_read:
        return homes_[step.from.buffer].owner->sync_for_read(step.from.offset, step.from.size);
      case Action::wait_event:
        return stream->wait(streams_[step.awaited].record());
      case Action::synchronize:
        return stream->synchronize();
    }
  }

  const Program& program_;
  std::vector<Device> devices_;
  std::vector<Home> homes_;
  std::vector<Stream> streams_;
  std::map<std::pair<int, int>, std::unique_ptr<Runner>> runners_;
  Reads reads_;
};

}  // namespace

Reads execute(const Program& program) { return Executor(program).run(); }

}  // namespace tbuf::model
