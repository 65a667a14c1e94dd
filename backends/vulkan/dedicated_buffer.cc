#include "backends/vulkan/dedicated_buffer.h"

namespace tbuf::vulkan {

DedicatedBuffer::DedicatedBuffer(const Api& api, const Request& request)
    : memory_(api), buffer_(api) {
  const VkExternalMemoryBufferCreateInfo external{
      .sType = VK_STRUCTURE_TYPE_EXTERNAL_MEMORY_BUFFER_CREATE_INFO,
      .handleTypes = request.handle_types};
  buffer_.create(api.vkCreateBuffer,
                 describe_buffer(request.size, request.handle_types != 0 ? &external : nullptr),
                 "vkCreateBuffer");
  VkMemoryRequirements needs{};
  api.vkGetBufferMemoryRequirements(api.device, buffer(), &needs);
  const std::optional<std::uint32_t> type = api.find_memory_type(
      needs.memoryTypeBits & request.allowed_types, request.required, request.preferred);
  if (!type) plugin::fail(ErrorCode::unsupported, "the driver has no type of memory that suits");
  properties_ = api.memory.memoryTypes[*type].propertyFlags;

  const VkMemoryDedicatedAllocateInfo named{
      .sType = VK_STRUCTURE_TYPE_MEMORY_DEDICATED_ALLOCATE_INFO,
      .pNext = request.chain,
      .buffer = buffer()};
  const VkMemoryAllocateFlagsInfo addressed{
      .sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO,
      .pNext = request.names_its_buffer ? &named : request.chain,
      .flags = VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT};
  memory_.create(api.vkAllocateMemory,
                 VkMemoryAllocateInfo{.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO,
                                      .pNext = &addressed,
                                      .allocationSize = needs.size,
                                      .memoryTypeIndex = *type},
                 "vkAllocateMemory");
  if (request.once_allocated) request.once_allocated();
  TBUF_VK(api, vkBindBufferMemory, buffer(), memory(), 0);
  if ((request.required & host_visible) != 0) {
    TBUF_VK(api, vkMapMemory, memory(), 0, VK_WHOLE_SIZE, 0, &host_);
  }
}

}  // namespace tbuf::vulkan
