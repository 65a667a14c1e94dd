#pragma once

#include <span>

#include "backends/vulkan/api.h"

namespace tbuf::vulkan {

/// A compute shader that is ready to run. It has no descriptors, and reaches memory by the
/// addresses in its push constants.
class Shader {
 public:
  Shader(const Api& api, std::span<const std::uint32_t> spirv);

  /// Runs `groups` times `layers` workgroups. A dimension is limited, so the groups are laid out in
  /// rows. The shader numbers them y * width + x, and must ignore those past the last.
  template <class Constants>
  void dispatch(VkCommandBuffer commands, const Constants& constants, std::uint32_t groups,
                std::uint32_t layers = 1) const {
    static_assert(sizeof constants <= constants_size && sizeof constants % 4 == 0);
    dispatch(commands, &constants, sizeof constants, groups, layers);
  }

  /// The most workgroups along one dimension that every device takes.
  static constexpr std::uint32_t max_groups = 65535;

 private:
  static constexpr std::uint32_t constants_size = 128;

  void dispatch(VkCommandBuffer commands, const void* constants, std::uint32_t size,
                std::uint32_t groups, std::uint32_t layers) const;

  const Api& api_;
  Owned<VkPipelineLayout, &Api::vkDestroyPipelineLayout> layout_;
  Owned<VkPipeline, &Api::vkDestroyPipeline> pipeline_;
};

}  // namespace tbuf::vulkan
