#pragma once

#include <memory>
#include <string>
#include <vector>

#include "tbuf/abi/op.h"
#include "tbuf/run/fields.h"
#include "tbuf/types/tensor_desc.h"

namespace tbuf {

namespace detail {
class OpState;
}

/// An op with its fields, not yet on any device. Each runner takes its own clone: of the
/// implementation for its backend if there is one, else of the host's. Copies share. Thread-safe.
class TBUF_API Op {
 public:
  /// Finds the op among those built in, registered, or in a plugin, and has it check the fields.
  explicit Op(const std::string& name, const Fields& fields = {}, const std::string& version = "1");

  Op(const Op&) = default;
  Op& operator=(const Op&) = default;

  const std::string& name() const;
  const std::string& version() const;
  /// The version of the op ABI that it was built against.
  std::uint32_t interface_version() const;

  /// The fields to save: an op made from them is equal to this one.
  Fields fields() const;

  /// The inputs that it dictates, as an engine's model does. Empty for most ops.
  std::vector<TensorDesc> describe_inputs() const;
  std::vector<TensorDesc> describe_outputs(const std::vector<TensorDesc>& inputs) const;

 private:
  friend class detail::OpState;

  explicit Op(std::shared_ptr<const detail::OpState> state) : state_(std::move(state)) {}

  std::shared_ptr<const detail::OpState> state_;
};

/// Adds an op's implementation from inside the program. The table is copied; what it points to
/// must live for ever. A second one with the same name, version and backend is an error.
TBUF_API void register_op(const tbuf_op_creator& creator);

}  // namespace tbuf
