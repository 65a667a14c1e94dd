#pragma once

#include <cstring>
#include <memory>

#include "backends/vulkan/dedicated_buffer.h"
#include "backends/vulkan/shader.h"
#include "examples/classify/classify_spirv.h"
#include "examples/classify/model.h"

namespace classify {

/// A copy of some values that a shader can read in whole words.
class ForShader {
 public:
  template <class T>
  ForShader(const tbuf::vulkan::Api& api, const std::vector<T>& values)
      : buffer_(api, {.size = tbuf::vulkan::divide_up(values.size() * sizeof(T), 4) * 4,
                      .required = tbuf::vulkan::host_coherent,
                      .preferred = tbuf::vulkan::device_local}),
        address_(api.address_of(buffer_.buffer())) {
    std::memcpy(buffer_.host(), values.data(), values.size() * sizeof(T));
  }

  VkDeviceAddress address() const { return address_; }

 private:
  tbuf::vulkan::DedicatedBuffer buffer_;
  VkDeviceAddress address_;
};

/// A runner on `vulkan:N` takes this in place of the host's, and hands it buffer device addresses
/// and a stream.
class VulkanClassifier : public Model {
 public:
  static constexpr const char* backend = "vulkan";
  static constexpr std::uint32_t flags = TBUF_OP_CONTIGUOUS;

  using Model::Model;

  /// Each runner's clone has the shader and the weights on its own device.
  std::unique_ptr<VulkanClassifier> attach_to_context(const tbuf_context& context) const {
    auto clone = std::make_unique<VulkanClassifier>(*this);
    clone->gpu_ = std::make_shared<Resident>(
        *this, *reinterpret_cast<const tbuf_vulkan_device*>(context.native_device));
    return clone;
  }

  std::uint64_t argument_alignment(std::size_t /*index*/) const { return 4; }

  std::uint64_t workspace_size(tbuf::plugin::Tensors inputs, tbuf::plugin::Tensors) const {
    return inputs[0]->shape[0] * hidden() * sizeof(std::int32_t);
  }

  void enqueue(const tbuf::plugin::Call& call) const {
    Arguments arguments{.images = call.input(0).location(0).address,
                        .hidden_values = reinterpret_cast<std::uintptr_t>(call.workspace<void>()),
                        .labels = call.output(0).location(0).address,
                        .count = static_cast<std::uint32_t>(call.input(0).batch()),
                        .hidden = static_cast<std::uint32_t>(hidden()),
                        .classes = static_cast<std::uint32_t>(classes()),
                        .shift = static_cast<std::uint32_t>(shift)};
    const auto& stream = *reinterpret_cast<const tbuf_vulkan_stream*>(call.stream());
    const auto pass = [&](const ForShader& weights, const ForShader& biases,
                          std::uint32_t threads) {
      arguments.weights = weights.address();
      arguments.biases = biases.address();
      // What each call records has barriers on both sides.
      tbuf::vulkan::record(stream, [&](VkCommandBuffer commands) {
        gpu_->shader.dispatch(commands, arguments, tbuf::vulkan::divide_up(threads, group_size));
      });
      ++arguments.pass;
    };
    pass(gpu_->hidden_weights, gpu_->hidden_bias, arguments.count * arguments.hidden);
    pass(gpu_->output_weights, gpu_->output_bias, arguments.count);
  }

 private:
  // These two are as in classify.comp.
  static constexpr std::uint32_t group_size = 64;
  struct Arguments {
    VkDeviceAddress images, hidden_values, labels, weights, biases;
    std::uint32_t count, hidden, classes, shift, pass;
  };

  struct Resident {
    Resident(const VulkanClassifier& model, const tbuf_vulkan_device& device)
        : api(device),
          hidden_weights(api, model.hidden_weights),
          hidden_bias(api, model.hidden_bias),
          output_weights(api, model.output_weights),
          output_bias(api, model.output_bias) {}

    tbuf::vulkan::Api api;
    ForShader hidden_weights, hidden_bias, output_weights, output_bias;
    tbuf::vulkan::Shader shader{api, classify_spirv};
  };

  std::shared_ptr<const Resident> gpu_;
};

}  // namespace classify
