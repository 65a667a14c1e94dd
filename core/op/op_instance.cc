#include "core/op/op_instance.h"

#include "core/base/failure_context.h"
#include "core/op/field_table.h"

namespace tbuf::detail {

std::unique_ptr<OpInstance> OpInstance::create(const tbuf_op_creator& creator,
                                               const Fields& fields) {
  std::unique_ptr<OpInstance> op(new OpInstance(creator));
  const FieldTable table(fields);
  const NoCancellation no_cancellation;
  tbuf_error error{};
  op->check(creator.create(table.entries().data(), table.entries().size(), &op->handle_, &error),
            error);
  op->exists_ = true;
  return op;
}

OpInstance::~OpInstance() {
  const NoCancellation no_cancellation;
  if (exists_) creator_.destroy(handle_);
}

std::unique_ptr<OpInstance> OpInstance::attach(const tbuf_context& context) {
  std::unique_ptr<OpInstance> clone(new OpInstance(creator_));
  call<&tbuf_op_creator::attach_to_context>(&context, &clone->handle_);
  clone->exists_ = clone->handle_ != nullptr;
  return clone->exists_ ? std::move(clone) : nullptr;
}

void OpInstance::check(tbuf_status status, tbuf_error& error) const {
  if (status != TBUF_OK) throw_status(status, error, "op " + quote(creator_.name));
}

/// Calls a slot that takes a sink. What `add` throws is kept from the op's frames.
template <auto slot, class Item, class Add, class... Args>
void OpInstance::collect(Add add, Args... args) {
  struct List {
    Add add;
    std::exception_ptr thrown{};
  } list{add};
  const auto sink = [](void* opaque, const Item* item) {
    List& self = *static_cast<List*>(opaque);
    try {
      if (!self.thrown) self.add(*item);
    } catch (...) {
      self.thrown = std::current_exception();
    }
  };
  call<slot>(args..., +sink, &list);
  if (!list.thrown) return;
  tbuf_error error;
  check(plugin::guard(&error, [&] { std::rethrow_exception(list.thrown); }), error);
}

Fields OpInstance::fields() {
  Fields all;
  collect<&tbuf_op_creator::get_fields, tbuf_field>([&](const tbuf_field& field) {
    FieldTable::store(all, field.name != nullptr ? field.name : "", field.type, bytes_of(field));
  });
  return all;
}

template <auto slot, class... Args>
std::vector<TensorDesc> OpInstance::collect_tensors(Args... args) {
  std::vector<TensorDesc> all;
  collect<slot, tbuf_tensor>([&](const tbuf_tensor& tensor) { all.push_back(recent_.of(tensor)); },
                             args...);
  return all;
}

std::vector<TensorDesc> OpInstance::describe_inputs() {
  return collect_tensors<&tbuf_op_creator::describe_inputs>();
}

std::vector<TensorDesc> OpInstance::describe_optional_inputs() {
  return collect_tensors<&tbuf_op_creator::describe_optional_inputs>();
}

std::vector<TensorDesc> OpInstance::describe_outputs(const AbiTensors& inputs) {
  return collect_tensors<&tbuf_op_creator::describe_outputs>(inputs.data(), inputs.size());
}

}  // namespace tbuf::detail
