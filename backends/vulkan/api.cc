#include "backends/vulkan/api.h"

#include <bit>

namespace tbuf::vulkan {
namespace {

PFN_vkVoidFunction required(PFN_vkVoidFunction function, const char* name) {
  if (function != nullptr) return function;
  plugin::fail(ErrorCode::unavailable, "there is no ", name,
               "; the instance and the device must be of Vulkan 1.2 or later");
}

}  // namespace

std::string to_string(VkResult result) {
#define TBUF_VK_NAME(name) \
  if (result == (name)) return #name;
  TBUF_VK_NAME(VK_ERROR_OUT_OF_HOST_MEMORY)
  TBUF_VK_NAME(VK_ERROR_OUT_OF_DEVICE_MEMORY)
  TBUF_VK_NAME(VK_ERROR_INITIALIZATION_FAILED)
  TBUF_VK_NAME(VK_ERROR_DEVICE_LOST)
  TBUF_VK_NAME(VK_ERROR_MEMORY_MAP_FAILED)
  TBUF_VK_NAME(VK_ERROR_LAYER_NOT_PRESENT)
  TBUF_VK_NAME(VK_ERROR_EXTENSION_NOT_PRESENT)
  TBUF_VK_NAME(VK_ERROR_FEATURE_NOT_PRESENT)
  TBUF_VK_NAME(VK_ERROR_INCOMPATIBLE_DRIVER)
  TBUF_VK_NAME(VK_ERROR_TOO_MANY_OBJECTS)
  TBUF_VK_NAME(VK_ERROR_INVALID_EXTERNAL_HANDLE)
#undef TBUF_VK_NAME
  return plugin::concat("VkResult ", static_cast<int>(result));
}

void check(VkResult result, const char* call) {
  if (result >= VK_SUCCESS) return;
  const std::string message = plugin::concat(call, " failed with ", to_string(result));
  switch (result) {
    case VK_ERROR_DEVICE_LOST:
      throw plugin::DeviceLost(message);
    case VK_ERROR_OUT_OF_HOST_MEMORY:
    case VK_ERROR_OUT_OF_DEVICE_MEMORY:
    case VK_ERROR_MEMORY_MAP_FAILED:
    case VK_ERROR_TOO_MANY_OBJECTS:
      throw Error(ErrorCode::out_of_memory, message);
    case VK_ERROR_INVALID_EXTERNAL_HANDLE:
      throw Error(ErrorCode::invalid_argument, message);
    default:
      throw Error(ErrorCode::device, message);
  }
}

InstanceApi::InstanceApi(PFN_vkGetInstanceProcAddr find, VkInstance instance){
#define TBUF_VK_FIND(name) \
  name = reinterpret_cast<PFN_##name>(required(find(instance, #name), #name));
    TBUF_VK_INSTANCE_FUNCTIONS(TBUF_VK_FIND)
#undef TBUF_VK_FIND
}

std::vector<VkQueueFamilyProperties> InstanceApi::queue_families(VkPhysicalDevice gpu) const {
  std::uint32_t count = 0;
  vkGetPhysicalDeviceQueueFamilyProperties(gpu, &count, nullptr);
  std::vector<VkQueueFamilyProperties> families(count);
  vkGetPhysicalDeviceQueueFamilyProperties(gpu, &count, families.data());
  return families;
}

Api::Api(const tbuf_vulkan_device& handles)
    : tbuf_vulkan_device(handles), InstanceApi(get_instance_proc_addr, instance) {
  struct_size = sizeof(tbuf_vulkan_device);
#define TBUF_VK_FIND(name) name = reinterpret_cast<PFN_##name>(vkGetDeviceProcAddr(device, #name));
#define TBUF_VK_REQUIRE(name) \
  name = reinterpret_cast<PFN_##name>(required(vkGetDeviceProcAddr(device, #name), #name));
  TBUF_VK_DEVICE_FUNCTIONS(TBUF_VK_REQUIRE)
  TBUF_VK_EXTENSION_FUNCTIONS(TBUF_VK_FIND)
#undef TBUF_VK_REQUIRE
#undef TBUF_VK_FIND
  vkGetPhysicalDeviceProperties(physical_device, &properties);
  vkGetPhysicalDeviceMemoryProperties(physical_device, &memory);
}

std::optional<std::uint32_t> Api::find_memory_type(std::uint32_t allowed,
                                                   VkMemoryPropertyFlags required,
                                                   VkMemoryPropertyFlags preferred) const {
  // These need features of their own.
  constexpr VkMemoryPropertyFlags special =
      VK_MEMORY_PROPERTY_PROTECTED_BIT | VK_MEMORY_PROPERTY_DEVICE_COHERENT_BIT_AMD;
  std::optional<std::uint32_t> best;
  int best_score = -1;
  for (std::uint32_t type = 0; type < memory.memoryTypeCount; ++type) {
    const VkMemoryPropertyFlags flags = memory.memoryTypes[type].propertyFlags;
    if ((allowed >> type & 1) == 0 || (flags & (required | special)) != required) continue;
    if (const int score = std::popcount(flags & preferred); score > best_score) {
      best = type;
      best_score = score;
    }
  }
  return best;
}

VkDeviceAddress Api::address_of(VkBuffer buffer) const {
  const VkBufferDeviceAddressInfo info{.sType = VK_STRUCTURE_TYPE_BUFFER_DEVICE_ADDRESS_INFO,
                                       .buffer = buffer};
  return vkGetBufferDeviceAddress(device, &info);
}

void Api::barrier(VkCommandBuffer commands, bool reaches_the_host) const {
  VkMemoryBarrier writes{.sType = VK_STRUCTURE_TYPE_MEMORY_BARRIER,
                         .srcAccessMask = VK_ACCESS_MEMORY_WRITE_BIT,
                         .dstAccessMask = VK_ACCESS_MEMORY_READ_BIT | VK_ACCESS_MEMORY_WRITE_BIT};
  VkPipelineStageFlags later = VK_PIPELINE_STAGE_ALL_COMMANDS_BIT;
  if (reaches_the_host) {
    writes.dstAccessMask |= VK_ACCESS_HOST_READ_BIT | VK_ACCESS_HOST_WRITE_BIT;
    later |= VK_PIPELINE_STAGE_HOST_BIT;
  }
  vkCmdPipelineBarrier(commands, VK_PIPELINE_STAGE_ALL_COMMANDS_BIT, later, 0, 1, &writes, 0,
                       nullptr, 0, nullptr);
}

}  // namespace tbuf::vulkan
