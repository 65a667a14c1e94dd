#pragma once

#include <tbuf/abi/op_adapter.h>

namespace tbuf::test_ops {

/// An op such as users wrote for release 1, under the name that is now built in. It writes 42.
struct OwnPreprocess {
  static constexpr const char* name = "preprocess";
  static constexpr const char* version = "1";

  explicit OwnPreprocess(const plugin::FieldReader&) {}

  void describe_outputs(plugin::Tensors, const plugin::TensorList& outputs) const {
    outputs.add(plugin::make_tensor(TBUF_INT32, {1}));
  }
  void enqueue(const plugin::Call& call) const { *call.output(0).item<std::int32_t>(0) = 42; }
};

}  // namespace tbuf::test_ops
