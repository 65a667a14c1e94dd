#include "tbuf/run/op.h"

#include "core/base/text.h"
#include "core/op/convert_op.h"
#include "core/op/plugin_op.h"
#include "core/op/preprocess_op.h"
#include "core/plugin/op_registry.h"

namespace tbuf {
namespace {

std::shared_ptr<const detail::OpState> make_op(const std::string& name, const Fields& fields,
                                               const std::string& version) {
  if (name == detail::convert_op_name) return detail::ConvertOp::create(fields, version);
  // Release 1 left this name free, so a program's or a plugin's own op keeps it.
  if (name == detail::preprocess_op_name && version == "1" && !detail::has_op(name, version)) {
    return detail::PreprocessOp::create(fields);
  }
  return std::make_shared<detail::PluginOp>(name, fields, version);
}

}  // namespace

Op::Op(const std::string& name, const Fields& fields, const std::string& version)
    : state_(make_op(name, fields, version)) {}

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
