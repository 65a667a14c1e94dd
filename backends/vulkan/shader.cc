#include "backends/vulkan/shader.h"

namespace tbuf::vulkan {

Shader::Shader(const Api& api, std::span<const std::uint32_t> spirv)
    : api_(api), layout_(api), pipeline_(api) {
  const VkPushConstantRange constants{VK_SHADER_STAGE_COMPUTE_BIT, 0, constants_size};
  layout_.create(api.vkCreatePipelineLayout,
                 VkPipelineLayoutCreateInfo{.sType = VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
                                            .pushConstantRangeCount = 1,
                                            .pPushConstantRanges = &constants},
                 "vkCreatePipelineLayout");
  Owned<VkShaderModule, &Api::vkDestroyShaderModule> code(api);
  code.create(api.vkCreateShaderModule,
              VkShaderModuleCreateInfo{.sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
                                       .codeSize = spirv.size_bytes(),
                                       .pCode = spirv.data()},
              "vkCreateShaderModule");
  const VkComputePipelineCreateInfo info{
      .sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
      .stage = {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                .module = code.get(),
                .pName = "main"},
      .layout = layout_.get()};
  const auto create_one = [&](VkDevice device, auto... rest) {
    return api.vkCreateComputePipelines(device, VK_NULL_HANDLE, 1, rest...);
  };
  pipeline_.create(create_one, info, "vkCreateComputePipelines");
}

void Shader::dispatch(VkCommandBuffer commands, const void* constants, std::uint32_t size,
                      std::uint32_t groups, std::uint32_t layers) const {
  if (groups == 0) return;
  const std::uint32_t rows = divide_up(groups, max_groups);
  api_.vkCmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline_.get());
  api_.vkCmdPushConstants(commands, layout_.get(), VK_SHADER_STAGE_COMPUTE_BIT, 0, size, constants);
  api_.vkCmdDispatch(commands, divide_up(groups, rows), rows, layers);
}

}  // namespace tbuf::vulkan
