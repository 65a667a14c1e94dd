#pragma once

#include <functional>

#include "backends/vulkan/api.h"

namespace tbuf::vulkan {

inline constexpr VkBufferUsageFlags transfer_usage =
    VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT;
inline constexpr VkBufferUsageFlags buffer_usage =
    transfer_usage | VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT |
    VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_UNIFORM_BUFFER_BIT |
    VK_BUFFER_USAGE_VERTEX_BUFFER_BIT | VK_BUFFER_USAGE_INDEX_BUFFER_BIT;

inline constexpr VkMemoryPropertyFlags device_local = VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT;
inline constexpr VkMemoryPropertyFlags host_visible = VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT;
inline constexpr VkMemoryPropertyFlags host_cached = VK_MEMORY_PROPERTY_HOST_CACHED_BIT;
inline constexpr VkMemoryPropertyFlags host_coherent =
    host_visible | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;

inline VkBufferCreateInfo describe_buffer(VkDeviceSize size, const void* chain = nullptr) {
  return {.sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
          .pNext = chain,
          .size = size,
          .usage = buffer_usage};
}

/// A buffer with a VkDeviceMemory to itself, as an import or an export needs.
class DedicatedBuffer {
 public:
  struct Request {
    VkDeviceSize size = 0;
    VkMemoryPropertyFlags required = 0;  ///< With `host_visible`, it is mapped.
    VkMemoryPropertyFlags preferred = 0;
    std::uint32_t allowed_types = ~0U;
    VkExternalMemoryHandleTypeFlags handle_types = 0;
    bool names_its_buffer = false;  ///< Some drivers share memory only if it does.
    const void* chain = nullptr;    ///< What imports the memory, or makes it exportable.
    std::function<void()> once_allocated{};
  };

  DedicatedBuffer(const Api& api, const Request& request);

  VkBuffer buffer() const { return buffer_.get(); }
  VkDeviceMemory memory() const { return memory_.get(); }
  VkMemoryPropertyFlags properties() const { return properties_; }
  std::byte* host() const { return static_cast<std::byte*>(host_); }

 private:
  Owned<VkDeviceMemory, &Api::vkFreeMemory> memory_;
  Owned<VkBuffer, &Api::vkDestroyBuffer> buffer_;
  VkMemoryPropertyFlags properties_ = 0;
  void* host_ = nullptr;
};

}  // namespace tbuf::vulkan
