#include "tbuf/run/op.h"

#include "core/base/text.h"
#include "core/op/convert_op.h"
#include "core/op/plugin_op.h"
#include "core/plugin/op_registry.h"

namespace tbuf {

Op::Op(const std::string& name, const Fields& fields, const std::string& version)
    : state_(name == detail::convert_op_name
                 ? detail::ConvertOp::create(fields, version)
                 : std::make_shared<detail::PluginOp>(name, fields, version)) {}

const std::string& Op::name() const { return state_->name; }
const std::string& Op::version() const { return state_->version; }

// An op that was built against any other version is refused as it loads.
std::uint32_t Op::interface_version() const { return TBUF_ABI_VERSION; }

Fields Op::fields() const { return state_->fields(); }
std::vector<TensorDesc> Op::describe_inputs() const { return state_->describe_inputs(); }

std::vector<TensorDesc> Op::describe_outputs(const std::vector<TensorDesc>& inputs) const {
  return state_->describe_outputs(inputs);
}

void detail::OpState::refuse_tactic(std::int32_t tactic) const {
  fail(ErrorCode::invalid_argument, "op ", quote(name), " has only tactic 0, not ", tactic);
}

}  // namespace tbuf
