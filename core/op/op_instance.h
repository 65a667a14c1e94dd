#pragma once

#include <memory>

#include "core/op/abi_tensor.h"
#include "core/plugin/backend_device.h"
#include "tbuf/run/fields.h"

namespace tbuf::detail {

/// A prototype or a clone: the only place from which an op's table is called. Calls must not
/// overlap.
class OpInstance {
 public:
  static std::unique_ptr<OpInstance> create(const tbuf_op_creator& creator, const Fields& fields);

  OpInstance(const OpInstance&) = delete;
  OpInstance& operator=(const OpInstance&) = delete;
  ~OpInstance();

  const tbuf_op_creator& creator() const { return creator_; }

  /// Needs that slot. Null if the op declines the context, which must outlive the clone.
  std::unique_ptr<OpInstance> attach(const tbuf_context& context);

  /// Needs that slot.
  Fields fields();
  std::vector<TensorDesc> describe_inputs();
  std::vector<TensorDesc> describe_optional_inputs();
  std::vector<TensorDesc> describe_outputs(const AbiTensors& inputs);

  /// Does nothing, and is false, if the op lacks the slot.
  template <auto slot, class... Args>
  bool call(Args... args) {
    if (creator_.*slot == nullptr) return false;
    const NoCancellation no_cancellation;
    tbuf_error error;
    error.message[0] = '\0';
    check((creator_.*slot)(handle_, args..., &error), error);
    return true;
  }

 private:
  explicit OpInstance(const tbuf_op_creator& creator) : creator_(creator) {}

  void check(tbuf_status status, tbuf_error& error) const;

  template <auto slot, class Item, class Add, class... Args>
  void collect(Add add, Args... args);
  template <auto slot, class... Args>
  std::vector<TensorDesc> collect_tensors(Args... args);

  const tbuf_op_creator& creator_;
  RecentDescs recent_;
  void* handle_ = nullptr;
  bool exists_ = false;  // An op with no state may leave its handle null.
};

}  // namespace tbuf::detail
