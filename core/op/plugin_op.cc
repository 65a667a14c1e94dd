// An op that comes through the C ABI.
#include <mutex>

#include "core/base/text.h"
#include "core/op/op_state.h"
#include "core/op/plugin_step.h"
#include "core/plugin/op_registry.h"

namespace tbuf::detail {
namespace {

class PluginOp final : public OpState {
 public:
  PluginOp(const std::string& op_name, const Fields& given, const std::string& op_version)
      : OpState(op_name, op_version),
        creators_(find_op(name, version)),
        prototype_(OpInstance::create(*creators_.front(), given)),
        fields_(creators_.front()->get_fields != nullptr ? prototype_->fields() : given) {}

  Fields fields() const override { return fields_; }

  std::vector<TensorDesc> describe_inputs() const override {
    const std::scoped_lock lock(mutex_);
    return prototype_->describe_inputs();
  }

  std::vector<TensorDesc> describe_outputs(const std::vector<TensorDesc>& inputs) const override {
    const std::scoped_lock lock(mutex_);
    return prototype_->describe_outputs(AbiTensors(inputs));
  }

  std::unique_ptr<StepExecutor> attach(const DeviceRef& device, std::int32_t tactic,
                                       StepExecutor::Slots slots) const override {
    auto context = std::make_unique<tbuf_context>(
        tbuf_context{sizeof(tbuf_context), device->backend_name().c_str(), device->uri().c_str(),
                     device->info().ordinal, device->info().native});
    std::unique_ptr<OpInstance> clone = clone_for(*context);
    if (tactic != 0 && !clone->call<&tbuf_op_creator::set_tactic>(tactic)) {
      refuse_tactic(name, tactic);
    }
    return std::make_unique<PluginStep>(std::move(context), std::move(clone), device,
                                        std::move(slots));
  }

 private:
  std::unique_ptr<OpInstance> clone_for(const tbuf_context& context) const {
    std::vector<std::string> backends;
    // Backwards, so that the host's comes last.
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

  std::unique_ptr<OpInstance> clone_of(const tbuf_op_creator& creator,
                                       const tbuf_context& context) const {
    if (creator.attach_to_context == nullptr) return OpInstance::create(creator, fields_);
    const std::scoped_lock lock(mutex_);
    if (&creator == creators_.front()) return prototype_->attach(context);
    std::unique_ptr<OpInstance>& prototype = other_prototypes_[&creator];
    if (!prototype) prototype = OpInstance::create(creator, fields_);
    return prototype->attach(context);
  }

  const std::vector<const tbuf_op_creator*> creators_;
  mutable std::mutex mutex_;  // Guards the prototypes.
  const std::unique_ptr<OpInstance> prototype_;
  mutable std::map<const tbuf_op_creator*, std::unique_ptr<OpInstance>> other_prototypes_;
  const Fields fields_;
};

}  // namespace

std::shared_ptr<OpState> make_plugin_op(const std::string& name, const Fields& fields,
                                        const std::string& version) {
  return std::make_shared<PluginOp>(name, fields, version);
}

}  // namespace tbuf::detail
