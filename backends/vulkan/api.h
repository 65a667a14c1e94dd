// Vulkan's functions, which are looked up at run time, and its results as errors.
#pragma once

#include <optional>
#include <vector>

#include "tbuf/interop/vulkan_handles.hpp"

// clang-format off
#define TBUF_VK_INSTANCE_FUNCTIONS(X)                                                             \
  X(vkCreateDevice) X(vkDestroyInstance) X(vkEnumerateDeviceExtensionProperties)                  \
  X(vkEnumeratePhysicalDevices) X(vkGetDeviceProcAddr)                                            \
  X(vkGetPhysicalDeviceExternalBufferProperties) X(vkGetPhysicalDeviceFeatures2)                  \
  X(vkGetPhysicalDeviceMemoryProperties) X(vkGetPhysicalDeviceProperties)                         \
  X(vkGetPhysicalDeviceProperties2) X(vkGetPhysicalDeviceQueueFamilyProperties)

#define TBUF_VK_DEVICE_FUNCTIONS(X)                                                               \
  X(vkAllocateCommandBuffers) X(vkAllocateMemory) X(vkBeginCommandBuffer) X(vkBindBufferMemory)   \
  X(vkCmdBindPipeline) X(vkCmdCopyBuffer) X(vkCmdDispatch) X(vkCmdFillBuffer)                     \
  X(vkCmdPipelineBarrier) X(vkCmdPushConstants) X(vkCmdUpdateBuffer) X(vkCreateBuffer)            \
  X(vkCreateCommandPool) X(vkCreateComputePipelines) X(vkCreatePipelineLayout)                    \
  X(vkCreateSemaphore) X(vkCreateShaderModule) X(vkDestroyBuffer) X(vkDestroyCommandPool)         \
  X(vkDestroyPipeline) X(vkDestroyPipelineLayout) X(vkDestroySemaphore) X(vkDestroyShaderModule)  \
  X(vkEndCommandBuffer) X(vkFreeMemory) X(vkGetBufferDeviceAddress)                               \
  X(vkGetBufferMemoryRequirements) X(vkGetSemaphoreCounterValue) X(vkMapMemory) X(vkQueueSubmit)  \
  X(vkQueueWaitIdle) X(vkWaitSemaphores)

// These are null where the device lacks their extension.
#define TBUF_VK_EXTENSION_FUNCTIONS(X)                                                            \
  X(vkGetMemoryFdKHR) X(vkGetMemoryFdPropertiesKHR) X(vkGetMemoryHostPointerPropertiesEXT)
// clang-format on

#define TBUF_VK_DECLARE(name) PFN_##name name = nullptr;

/// Calls a function of an `Api` on its device, and throws if it fails.
#define TBUF_VK(api, name, ...) ::tbuf::vulkan::check((api).name((api).device, __VA_ARGS__), #name)

namespace tbuf::vulkan {

template <class Number>
constexpr Number divide_up(Number value, std::type_identity_t<Number> divisor) {
  return (value + divisor - 1) / divisor;
}

/// The result's name in Vulkan's headers.
std::string to_string(VkResult result);

/// Throws the error that a failed call stands for.
void check(VkResult result, const char* call);

struct InstanceApi {
  InstanceApi(PFN_vkGetInstanceProcAddr find, VkInstance instance);

  std::vector<VkQueueFamilyProperties> queue_families(VkPhysicalDevice gpu) const;

  TBUF_VK_INSTANCE_FUNCTIONS(TBUF_VK_DECLARE)
};

/// A device's handles, functions and properties. It owns nothing.
struct Api : tbuf_vulkan_device, InstanceApi {
  explicit Api(const tbuf_vulkan_device& handles);

  bool has(std::uint32_t feature) const { return (features & feature) != 0; }
  bool is_discrete() const { return properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU; }

  /// Of the types in `allowed` that have all that is `required`, the first with the most of what is
  /// `preferred`.
  std::optional<std::uint32_t> find_memory_type(std::uint32_t allowed,
                                                VkMemoryPropertyFlags required,
                                                VkMemoryPropertyFlags preferred = 0) const;

  VkDeviceAddress address_of(VkBuffer buffer) const;

  /// Makes all that was recorded before, and its writes, come before all that is recorded later.
  void barrier(VkCommandBuffer commands, bool reaches_the_host = false) const;

  TBUF_VK_DEVICE_FUNCTIONS(TBUF_VK_DECLARE)
  TBUF_VK_EXTENSION_FUNCTIONS(TBUF_VK_DECLARE)

  VkPhysicalDeviceProperties properties{};
  VkPhysicalDeviceMemoryProperties memory{};
};

/// Owns an object of a device, and gives it to `destroy` in the end.
template <class Handle, auto destroy>
class Owned {
 public:
  explicit Owned(const Api& api) : api_(api) {}
  Owned(const Owned&) = delete;
  Owned& operator=(const Owned&) = delete;
  ~Owned() {
    if (handle_ != VK_NULL_HANDLE) (api_.*destroy)(api_.device, handle_, nullptr);
  }

  /// Fills it with a function such as vkCreateBuffer, whose result is undefined if it fails.
  template <class Create, class Info>
  void create(Create function, const Info& info, const char* call) {
    Handle made = VK_NULL_HANDLE;
    check(function(api_.device, &info, nullptr, &made), call);
    handle_ = made;
  }

  const Handle& get() const { return handle_; }

 private:
  const Api& api_;
  Handle handle_ = VK_NULL_HANDLE;
};

}  // namespace tbuf::vulkan
