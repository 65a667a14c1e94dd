#pragma once

#include <deque>

#include "core/op/argument.h"
#include "core/op/op_instance.h"
#include "core/op/step_executor.h"

namespace tbuf::detail {

/// Takes a clone through its life cycle: shapes, workspace, and each call.
class PluginStep final : public StepExecutor {
 public:
  PluginStep(std::unique_ptr<tbuf_context> context, std::unique_ptr<OpInstance> clone,
             const DeviceRef& device, const Slots& slots);

  void run(const ExecutionContext& context) override;

 private:
  Home home_of(std::size_t argument);
  bool shapes_changed() const;
  void prepare();
  void allocate_output(std::size_t index, const std::int64_t* shape);
  tbuf_call make_call();

  const Reach reach_;
  Scratch workspace_;
  std::deque<Argument> arguments_;  // Inputs, then outputs.
  const std::unique_ptr<tbuf_context> context_;
  const std::unique_ptr<OpInstance> clone_;
  const std::size_t input_count_;
  std::vector<const tbuf_argument*> pointers_;

  // What the clone was last told. There is no workspace's description until it has accepted that.
  AbiTensors inputs_;
  AbiTensors outputs_;
  std::optional<TensorDesc> workspace_desc_;

  const ExecutionContext* running_ = nullptr;  // The running job's.
};

}  // namespace tbuf::detail
