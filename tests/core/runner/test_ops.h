// Host ops on float32, for the tests of Runner.
#pragma once

#include <tbuf/abi/op_adapter.h>
#include <tbuf/tbuf.h>

#include <atomic>
#include <cmath>

namespace tbuf::test_ops {

/// What `scale` was last told, and the switch that holds it back.
struct Witness {
  std::atomic<int> instances = 0;
  std::atomic<int> shape_changes = 0;
  std::atomic<bool> may_run = true;

  void let_run() {
    may_run = true;
    may_run.notify_all();
  }
};
inline Witness witness;

/// Multiplies by its field `factor`, through its workspace. Tactic 1 negates too. NaN fails it.
class Scale {
 public:
  static constexpr const char* name = "scale";
  static constexpr const char* version = "1";

  explicit Scale(float factor) : factor_(factor) { ++witness.instances; }
  explicit Scale(const plugin::FieldReader& fields)
      : Scale(static_cast<float>(fields.numbers("factor").at(0))) {}
  Scale(const Scale&) = delete;
  ~Scale() { --witness.instances; }

  void get_fields(const plugin::FieldWriter& fields) const { fields.add("factor", factor_); }
  auto attach_to_context(const tbuf_context&) const { return std::make_unique<Scale>(factor_); }
  void on_shape_change(plugin::Tensors, plugin::Tensors) const { ++witness.shape_changes; }

  void describe_outputs(plugin::Tensors inputs, const plugin::TensorList& outputs) const {
    if (inputs.size() != 1 || inputs[0]->dtype != TBUF_FLOAT32) {
      plugin::fail(ErrorCode::invalid_argument, "it takes one float32 tensor");
    }
    outputs.add(*inputs[0]);
  }

  std::uint64_t workspace_size(plugin::Tensors inputs, plugin::Tensors) const {
    return plugin::element_count(*inputs[0], 1) * sizeof(float);
  }

  void set_tactic(std::int32_t tactic) {
    if (tactic != 1) plugin::fail(ErrorCode::invalid_argument, "there is no tactic ", tactic);
    factor_ = -factor_;
  }

  void enqueue(const plugin::Call& call) const {
    witness.may_run.wait(false);
    const plugin::Argument input = call.input(0);
    const std::size_t count = input.item_size() / sizeof(float);
    float* const products = call.workspace<float>();
    for (std::size_t item = 0; item < input.batch(); ++item) {
      for (std::size_t i = 0; i < count; ++i) {
        products[i] = input.item<float>(item)[i] * factor_;
        if (std::isnan(products[i])) throw std::domain_error("it met a NaN");
      }
      std::copy_n(products, count, call.output(0).item<float>(item));
    }
  }

 private:
  float factor_;
};

/// Keeps the positive values, so the size of its output depends on the data.
struct Positives {
  static constexpr const char* name = "positives";
  static constexpr const char* version = "1";
  static constexpr std::uint32_t flags = TBUF_OP_CONTIGUOUS;

  explicit Positives(const plugin::FieldReader&) {}

  void describe_inputs(const plugin::TensorList& inputs) const { inputs.add(vector("values")); }
  void describe_outputs(plugin::Tensors, const plugin::TensorList& outputs) const {
    outputs.add(vector("kept"));
  }

  void enqueue(const plugin::Call& call) const {
    const std::span values(call.input(0).item<float>(0),
                           plugin::element_count(call.input(0).tensor()));
    const auto is_positive = [](float value) { return value > 0; };
    const std::int64_t count = std::ranges::count_if(values, is_positive);
    std::ranges::copy_if(values, call.allocate_output(0, {&count, 1}).item<float>(0), is_positive);
  }

  static tbuf_tensor vector(const char* tensor_name) {
    tbuf_tensor tensor = plugin::make_tensor(TBUF_FLOAT32, {-1});
    tensor.name = tensor_name;
    return tensor;
  }
};

inline const bool registered =
    (register_op(plugin::op_creator<Scale>()), register_op(plugin::op_creator<Positives>()), true);

inline Op scale(float factor) { return Op("scale", Fields().set("factor", factor)); }

/// y = x * factor.
inline Pipeline scaling(std::vector<std::int64_t> shape, float factor = 2) {
  return {{TensorDesc("x", std::move(shape), DType::float32)}, {{scale(factor), {"x"}, {"y"}}}};
}

}  // namespace tbuf::test_ops
