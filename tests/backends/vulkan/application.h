// A program's own Vulkan objects, made with plain calls.
#pragma once

#include <mutex>
#include <vector>

#include "backends/vulkan/dedicated_buffer.h"
#include "tbuf/interop/vulkan.hpp"

namespace tbuf::vulkan_test {

/// An instance, and a device on its `ordinal`th GPU with no more than the library requires.
class Application {
 public:
  explicit Application(std::uint32_t ordinal);
  Application(const Application&) = delete;
  Application& operator=(const Application&) = delete;
  ~Application();

  /// What `adopt_device` takes.
  const vulkan::ForeignDevice& foreign() const { return foreign_; }
  const vulkan::Api& api() const { return *api_; }

  struct MappedBuffer {
    VkBufferCreateInfo info;
    VkBuffer buffer;
    VkDeviceMemory memory;
    std::uint8_t* bytes;
  };
  /// It is coherent, and lives as long as this does.
  MappedBuffer make_buffer(VkDeviceSize size, VkBufferUsageFlags usage);

  VkPhysicalDeviceVulkan12Features features;

 private:
  VkDeviceCreateInfo device_info_;
  std::mutex queue_mutex_;
  vulkan::ForeignDevice foreign_;
  std::optional<vulkan::Api> api_;
  std::vector<MappedBuffer> buffers_;
};

}  // namespace tbuf::vulkan_test
