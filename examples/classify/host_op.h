#pragma once

#include <algorithm>
#include <numeric>

#include "examples/classify/model.h"

namespace classify {

/// It names no backend, so it runs on any device.
class HostClassifier : public Model {
 public:
  using Model::Model;

  std::uint64_t workspace_size(tbuf::plugin::Tensors, tbuf::plugin::Tensors) const {
    return hidden();
  }

  void enqueue(const tbuf::plugin::Call& call) const {
    for (std::size_t i = 0; i < call.input(0).batch(); ++i) {
      *call.output(0).item<std::int32_t>(i) =
          label(call.input(0).item<const std::int8_t>(i), call.workspace<std::int8_t>());
    }
  }

 private:
  static std::int32_t dot(const std::int8_t* a, const std::int8_t* b, std::size_t count) {
    return std::inner_product(a, a + count, b, 0);
  }

  std::int32_t label(const std::int8_t* image, std::int8_t* values) const {
    for (std::size_t j = 0; j < hidden(); ++j) {
      const std::int32_t sum = dot(&hidden_weights[j * pixels], image, pixels) + hidden_bias[j];
      values[j] = static_cast<std::int8_t>(std::clamp(sum >> shift, 0, 127));
    }
    std::int32_t best = 0;
    std::int32_t best_score = INT32_MIN;
    for (std::size_t k = 0; k < classes(); ++k) {
      const std::int32_t score =
          dot(&output_weights[k * hidden()], values, hidden()) + output_bias[k];
      if (score <= best_score) continue;
      best = static_cast<std::int32_t>(k);
      best_score = score;
    }
    return best;
  }
};

}  // namespace classify
