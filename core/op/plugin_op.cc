#include "core/op/plugin_op.h"

#include "core/base/text.h"
#include "core/plugin/op_registry.h"

namespace tbuf::detail {

PluginOp::PluginOp(const std::string& op_name, const Fields& given, const std::string& op_version)
    : PluginOp(find_op(op_name, op_version), given) {}

PluginOp::PluginOp(std::vector<const tbuf_op_creator*> creators, const Fields& given)
    : OpState(creators.front()->name, creators.front()->version),
      creators_(std::move(creators)),
      prototype_(OpInstance::create(*creators_.front(), given)),
      fields_(creators_.front()->get_fields != nullptr ? prototype_->fields() : given) {}

std::vector<TensorDesc> PluginOp::describe_inputs() const {
  const std::scoped_lock turn(turn_);
  return prototype_->describe_inputs();
}

std::vector<TensorDesc> PluginOp::describe_optional_inputs() const {
  const std::scoped_lock turn(turn_);
  return prototype_->describe_optional_inputs();
}

bool PluginOp::estimates() const {
  return std::ranges::any_of(
      creators_, [](const auto* creator) { return (creator->flags & TBUF_OP_ESTIMATES) != 0; });
}

std::vector<TensorDesc> PluginOp::describe_outputs(const std::vector<TensorDesc>& inputs) const {
  const std::scoped_lock turn(turn_);
  return prototype_->describe_outputs(AbiTensors(inputs));
}

std::unique_ptr<OpInstance> PluginOp::clone_for(const tbuf_context& context) const {
  std::vector<std::string> backends;
  // The loop goes backwards, so that the host's implementation is tried last.
  for (auto creator = creators_.rbegin(); creator != creators_.rend(); ++creator) {
    const char* backend = (*creator)->backend;
    if (backend != nullptr && backend != std::string_view(context.backend)) {
      backends.emplace_back(backend);
    } else if (auto clone = clone_of(**creator, context)) {
      return clone;
    }
  }
  fail(ErrorCode::unsupported, "op ", quote(name), " cannot run on ", context.device_uri,
       backends.empty() ? "" : "; it has implementations for ", join(backends));
}

std::unique_ptr<OpInstance> PluginOp::clone_of(const tbuf_op_creator& creator,
                                               const tbuf_context& context) const {
  if (creator.attach_to_context == nullptr) return OpInstance::create(creator, fields_);
  const std::scoped_lock turn(turn_);
  if (&creator == creators_.front()) return prototype_->attach(context);
  std::unique_ptr<OpInstance>& prototype = other_prototypes_[&creator];
  if (!prototype) prototype = OpInstance::create(creator, fields_);
  return prototype->attach(context);
}

}  // namespace tbuf::detail
