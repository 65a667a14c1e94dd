#pragma once

#include "core/op/step_executor.h"
#include "tbuf/run/op.h"

namespace tbuf::detail {

/// What lies behind an Op: the built-in `convert`, or a plugin's creators. Thread-safe.
class OpState {
 public:
  static const OpState& of(const Op& op) { return *op.state_; }

  OpState(std::string op_name, std::string op_version)
      : name(std::move(op_name)), version(std::move(op_version)) {}
  OpState(const OpState&) = delete;
  OpState& operator=(const OpState&) = delete;
  virtual ~OpState() = default;

  virtual Fields fields() const = 0;
  virtual std::vector<TensorDesc> describe_inputs() const { return {}; }
  virtual std::vector<TensorDesc> describe_outputs(const std::vector<TensorDesc>& inputs) const = 0;

  /// One runner's clone, which must not outlive this.
  virtual std::unique_ptr<StepExecutor> attach(const DeviceRef& device, std::int32_t tactic,
                                               StepExecutor::Slots slots) const = 0;

  const std::string name;
  const std::string version;
};

std::shared_ptr<OpState> make_convert_op(const Fields& fields, const std::string& version);
std::shared_ptr<OpState> make_plugin_op(const std::string& name, const Fields& fields,
                                        const std::string& version);

[[noreturn]] void refuse_tactic(std::string_view op, std::int32_t tactic);

}  // namespace tbuf::detail
