// What every implementation of the op `classifier` shares: its fields and its shapes.
#pragma once

#include <tbuf/abi/op_adapter.h>

#include <vector>

namespace classify {

/// Two int8 layers. A hidden value is (weights * pixels + bias) >> shift, held to 0..127, and the
/// label is the first of the highest scores.
class Model {
 public:
  static constexpr const char* name = "classifier";
  static constexpr const char* version = "1";
  static constexpr std::size_t pixels = 28 * 28;

  explicit Model(const tbuf::plugin::FieldReader& fields)
      : hidden_weights(copy(fields.values<std::int8_t>("hidden_weights"))),
        hidden_bias(copy(fields.values<std::int32_t>("hidden_bias"))),
        shift(fields.value<std::int64_t>("shift")),
        output_weights(copy(fields.values<std::int8_t>("output_weights"))),
        output_bias(copy(fields.values<std::int32_t>("output_bias"))) {
    fields.allow_only({"hidden_weights", "hidden_bias", "shift", "output_weights", "output_bias"});
    if (hidden_weights.size() != hidden() * pixels ||
        output_weights.size() != classes() * hidden() || hidden() == 0 || classes() == 0 ||
        shift < 0 || shift > 31) {
      tbuf::plugin::fail(tbuf::ErrorCode::invalid_argument,
                         "each layer needs a row of weights for ",
                         "each bias, and the shift is from 0 to 31");
    }
  }

  std::size_t hidden() const { return hidden_bias.size(); }
  std::size_t classes() const { return output_bias.size(); }

  void describe_outputs(tbuf::plugin::Tensors inputs,
                        const tbuf::plugin::TensorList& outputs) const {
    if (inputs.size() != 1 || inputs[0]->dtype != TBUF_INT8 || inputs[0]->format != 0 ||
        tbuf::plugin::element_count(*inputs[0], 1) != pixels) {
      tbuf::plugin::fail(tbuf::ErrorCode::invalid_argument,
                         "it takes one batch of int8 images, of ", pixels, " pixels each");
    }
    outputs.add(tbuf::plugin::make_tensor(TBUF_INT32, {inputs[0]->shape[0]}));
  }

 protected:
  const std::vector<std::int8_t> hidden_weights;
  const std::vector<std::int32_t> hidden_bias;
  const std::int64_t shift;
  const std::vector<std::int8_t> output_weights;
  const std::vector<std::int32_t> output_bias;

 private:
  template <class T>
  static std::vector<T> copy(std::span<const T> values) {
    return {values.begin(), values.end()};
  }
};

}  // namespace classify
