#include <algorithm>
#include <array>

#include "tbuf/abi/failure.h"
#include "tests/model/loop.h"

namespace tbuf::model {
namespace {

class LoopExecutor {
 public:
  LoopExecutor(const Loop& loop, Machine& machine) : loop_(loop), machine_(machine) {}

  bool run() {
    for (const LoopStep& step : loop_.steps) take(step);
    for (const int stream : {0, 1}) machine_.streams()[stream].synchronize();
    return is_right_;
  }

 private:
  static std::uint8_t value_of(int frame) { return static_cast<std::uint8_t>(10 + 2 * frame); }

  std::vector<TensorDesc> descs_for(const char* role) const {
    std::vector<TensorDesc> descs;
    descs.reserve(loop_.sizes.size());
    for (const std::int64_t size : loop_.sizes) {
      descs.push_back({plugin::concat(role, descs.size()), {1, 1, size}, DType::uint8});
    }
    return descs;
  }

  BufferManager new_manager() const { return {inputs_, outputs_, machine_.device(slow_sim)}; }

  void write_input(const BufferManager& manager, const std::string& name,
                   std::uint8_t value) const {
    if (loop_.uses_scopes) {
      std::ranges::fill(manager.get_host_tensor(name).write<std::uint8_t>(), value);
    } else {
      std::fill_n(static_cast<std::uint8_t*>(manager.get_host_buffer(name)), manager.size(name),
                  value);
    }
  }

  void read_output(const BufferManager& manager, const std::string& name, std::uint8_t value) {
    const auto check = [&](const std::uint8_t* bytes) {
      if (Bytes(bytes, bytes + manager.size(name)) != Bytes(manager.size(name), value))
        is_right_ = false;
    };
    if (loop_.uses_scopes) return check(manager.get_host_tensor(name).read<std::uint8_t>().data());
    check(static_cast<const std::uint8_t*>(manager.get_host_buffer(name)));
  }

  void run_jobs(const BufferManager& manager, int stream) const {
    Runner& runner = machine_.runner(slow_sim, stream);
    for (std::size_t i = 0; i < inputs_.size(); ++i) {
      const std::vector from{manager.get_inputs()[i]};
      const std::vector to{manager.get_outputs()[i]};
      if (stream == no_stream) {
        runner.run(from, to);
      } else {
        runner.execute_async(from, to, machine_.streams()[stream]);
      }
    }
  }

  void take(const LoopStep& step) {
    BufferManager& manager = managers_[step.manager];
    const bool blocks = step.stream == no_stream;
    const Stream& stream = machine_.streams()[blocks ? 0 : step.stream];
    switch (step.call) {
      case LoopStep::Call::write:
        for (const TensorDesc& in : inputs_)
          write_input(manager, in.get_name(), value_of(step.frame));
        return;
      case LoopStep::Call::upload:
        return blocks ? manager.copy_input_to_device() : manager.copy_input_to_device_async(stream);
      case LoopStep::Call::job:
        return run_jobs(manager, step.stream);
      case LoopStep::Call::download:
        return blocks ? manager.copy_output_to_host() : manager.copy_output_to_host_async(stream);
      case LoopStep::Call::read:
        for (const TensorDesc& out : outputs_) {
          read_output(manager, out.get_name(), value_of(step.frame) + 1);
        }
        return;
      case LoopStep::Call::wait_event:
        return stream.wait(machine_.streams()[1 - step.stream].record());
      case LoopStep::Call::wait_on_host:
        return stream.synchronize();
    }
  }

  const Loop& loop_;
  Machine& machine_;
  const std::vector<TensorDesc> inputs_ = descs_for("in");
  const std::vector<TensorDesc> outputs_ = descs_for("out");
  std::array<BufferManager, 2> managers_{new_manager(), new_manager()};
  bool is_right_ = true;
};

}  // namespace

bool execute(const Loop& loop, Machine& machine) { return LoopExecutor(loop, machine).run(); }

}  // namespace tbuf::model
