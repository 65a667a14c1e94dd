#pragma once

#include <tbuf/tbuf.h>

#include <atomic>
#include <cstring>

#include "tbuf/abi/op_adapter.h"
#include "tests/faults/failing_backend.h"

namespace tbuf::faults {

/// A host op that adds 1 to floats, through its workspace. Its text fields:
/// - `throws`: "Error", "runtime_error", "bad_alloc" or "int". If set, its calls follow the cue.
/// - `late`: if set, its output takes its size during the job.
class FailingOp {
 public:
  static constexpr const char* name = "failing";
  static constexpr const char* version = "1";
  static constexpr std::uint32_t flags = TBUF_OP_CONTIGUOUS;

  static inline std::atomic<int> instances = 0;

  /// Two steps from "in" to "out", which so gains 2.
  static Pipeline pipeline(const TensorDesc& input, const Fields& last_fields = {}) {
    [[maybe_unused]] static const bool registered =
        (register_op(plugin::op_creator<FailingOp>()), true);
    return {
        .inputs = {input.with_name("in")},
        .steps = {{Op(name), {"in"}, {"middle"}}, {Op(name, last_fields), {"middle"}, {"out"}, 1}}};
  }

  explicit FailingOp(const plugin::FieldReader& fields)
      : throws_(fields.has("throws") ? fields.text("throws") : ""), is_late_(fields.has("late")) {
    take_cue("create");
  }

  std::unique_ptr<FailingOp> attach_to_context(const tbuf_context& /*context*/) const {
    take_cue("attach_to_context");
    return std::make_unique<FailingOp>(*this);
  }

  void set_tactic(std::int32_t /*tactic*/) const { take_cue("set_tactic"); }

  void describe_outputs(plugin::Tensors inputs, const plugin::TensorList& outputs) const {
    take_cue("describe_outputs");
    tbuf_tensor output = *inputs[0];
    if (is_late_) output.shape[1] = -1;
    outputs.add(output);
  }

  std::uint64_t workspace_size(plugin::Tensors inputs, plugin::Tensors /*outputs*/) const {
    take_cue("workspace_size");
    return plugin::element_count(*inputs[0]) * sizeof(float);
  }

  void on_shape_change(plugin::Tensors inputs, plugin::Tensors /*outputs*/) {
    count_ = 0;  // So that a runner which takes a failed change for done gives a wrong result.
    take_cue("on_shape_change");
    count_ = plugin::element_count(*inputs[0]);
  }

  void enqueue(const plugin::Call& call) const {
    const plugin::Argument input = call.input(0);
    if (is_late_) call.allocate_output(0, {input.tensor().shape, input.tensor().rank});
    take_cue("enqueue");
    auto* const sums = call.workspace<float>();
    const auto* const values = input.item<const float>(0);
    for (std::size_t i = 0; i < count_; ++i) sums[i] = values[i] + 1;
    std::memcpy(call.output(0).item<float>(0), sums, count_ * sizeof(float));
  }

 private:
  struct Counted {
    Counted() { ++instances; }
    Counted(const Counted& /*other*/) { ++instances; }
    Counted& operator=(const Counted&) = delete;
    ~Counted() { --instances; }
  };

  void take_cue(const char* slot) const {
    tbuf_error error;
    if (throws_.empty() || next_status(slot, &error) == TBUF_OK) return;
    if (throws_ == "Error") throw Error(ErrorCode::io, error.message);
    if (throws_ == "runtime_error") throw std::runtime_error(error.message);
    if (throws_ == "bad_alloc") throw std::bad_alloc();
    throw 42;
  }

  std::string throws_;
  bool is_late_;
  std::size_t count_ = 0;
  Counted counted_;
};

}  // namespace tbuf::faults
