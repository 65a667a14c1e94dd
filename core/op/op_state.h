#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "tbuf/run/op.h"

namespace tbuf::detail {

/// What lies behind an Op: one that is built in, or a PluginOp. Thread-safe.
class OpState {
 public:
  static const OpState& of(const Op& op) { return *op.state_; }
  static Op handle(std::shared_ptr<const OpState> state) { return Op(std::move(state)); }

  OpState(std::string op_name, std::string op_version)
      : name(std::move(op_name)), version(std::move(op_version)) {}
  OpState(const OpState&) = delete;
  OpState& operator=(const OpState&) = delete;
  virtual ~OpState() = default;

  virtual Fields fields() const = 0;
  virtual std::vector<TensorDesc> describe_inputs() const { return {}; }
  virtual std::vector<TensorDesc> describe_optional_inputs() const { return {}; }
  /// Whether it has TBUF_OP_ESTIMATES.
  virtual bool estimates() const { return false; }
  virtual std::vector<TensorDesc> describe_outputs(const std::vector<TensorDesc>& inputs) const = 0;

  /// Throws the error of an op that has only its default tactic.
  [[noreturn]] void refuse_tactic(std::int32_t tactic) const;

  const std::string name;
  const std::string version;
};

}  // namespace tbuf::detail
