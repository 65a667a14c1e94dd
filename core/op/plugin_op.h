#pragma once

#include <map>
#include <memory>

#include "core/base/turn.h"
#include "core/op/op_instance.h"
#include "core/op/op_state.h"

namespace tbuf::detail {

/// An op that comes through the C ABI, with an implementation for the host or for some backends.
class PluginOp final : public OpState {
 public:
  PluginOp(const std::string& op_name, const Fields& given, const std::string& op_version);
  /// From implementations that need not be registered, and must outlive it. The host's is first.
  PluginOp(std::vector<const tbuf_op_creator*> creators, const Fields& given);

  Fields fields() const override { return fields_; }
  std::vector<TensorDesc> describe_inputs() const override;
  std::vector<TensorDesc> describe_optional_inputs() const override;
  bool estimates() const override;
  std::vector<TensorDesc> describe_outputs(const std::vector<TensorDesc>& inputs) const override;

  /// Makes one runner's clone, which must outlive neither this op nor the context.
  std::unique_ptr<OpInstance> clone_for(const tbuf_context& context) const;

 private:
  std::unique_ptr<OpInstance> clone_of(const tbuf_op_creator& creator,
                                       const tbuf_context& context) const;

  const std::vector<const tbuf_op_creator*> creators_;
  mutable Turn turn_;  // Its holder may call the prototypes.
  const std::unique_ptr<OpInstance> prototype_;
  mutable std::map<const tbuf_op_creator*, std::unique_ptr<OpInstance>> other_prototypes_;
  const Fields fields_;
};

}  // namespace tbuf::detail
