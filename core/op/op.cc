#include "tbuf/run/op.h"

#include "core/base/text.h"
#include "core/op/op_state.h"
#include "core/plugin/op_registry.h"

namespace tbuf {

Op::Op(const std::string& name, const Fields& fields, const std::string& version)
    : state_(name == detail::convert_op_name ? detail::make_convert_op(fields, version)
                                             : detail::make_plugin_op(name, fields, version)) {}

const std::string& Op::name() const { return state_->name; }
const std::string& Op::version() const { return state_->version; }

// An op of any other is refused as it loads.
std::uint32_t Op::interface_version() const { return TBUF_ABI_VERSION; }

Fields Op::fields() const { return state_->fields(); }
std::vector<TensorDesc> Op::describe_inputs() const { return state_->describe_inputs(); }

std::vector<TensorDesc> Op::describe_outputs(const std::vector<TensorDesc>& inputs) const {
  return state_->describe_outputs(inputs);
}

void detail::refuse_tactic(std::string_view op, std::int32_t tactic) {
  fail(ErrorCode::invalid_argument, "op ", quote(op), " has only tactic 0, not ", tactic);
}

}  // namespace tbuf
