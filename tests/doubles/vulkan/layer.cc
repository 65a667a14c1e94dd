// A Vulkan layer between the validation layer and lavapipe. It makes lavapipe look like other
// hardware, and makes its calls fail.
#include <vulkan/vk_layer.h>

#include <string_view>

#include "tests/doubles/vulkan/hooks.h"

namespace tbuf::vulkan_double {

Control vulkan_double_control;

namespace {

std::atomic<PFN_vkGetInstanceProcAddr> next_instance_function;
std::atomic<PFN_vkGetDeviceProcAddr> next_device_function;

/// Takes this layer's link out of the loader's chain.
template <class Info>
decltype(Info::u.pLayerInfo) take_link(const void* chain, VkStructureType type) {
  auto* info = const_cast<Info*>(static_cast<const Info*>(chain));
  if (info->sType != type || info->function != VK_LAYER_LINK_INFO) {
    return take_link<Info>(info->pNext, type);
  }
  auto* const link = info->u.pLayerInfo;
  info->u.pLayerInfo = link->pNext;
  return link;
}

VkResult create_instance(const VkInstanceCreateInfo* info, const VkAllocationCallbacks* allocator,
                         VkInstance* instance) {
  const PFN_vkGetInstanceProcAddr find =
      take_link<VkLayerInstanceCreateInfo>(info->pNext,
                                           VK_STRUCTURE_TYPE_LOADER_INSTANCE_CREATE_INFO)
          ->pfnNextGetInstanceProcAddr;
  next_instance_function = find;
  return reinterpret_cast<PFN_vkCreateInstance>(find(nullptr, "vkCreateInstance"))(info, allocator,
                                                                                   instance);
}

std::vector<Hook> chain_hooks() {
  return {TBUF_HOOK(
      vkCreateDevice, (auto gpu, auto info, auto... rest) {
        next_device_function = take_link<VkLayerDeviceCreateInfo>(
                                   info->pNext, VK_STRUCTURE_TYPE_LOADER_DEVICE_CREATE_INFO)
                                   ->pfnNextGetDeviceProcAddr;
        return next(gpu, info, rest...);
      })};
}

/// Puts each hook of that name before the function.
PFN_vkVoidFunction hooked(std::string_view name, PFN_vkVoidFunction function) {
  static const auto& parts = *new std::vector{chain_hooks(), machine_hooks(), fault_hooks()};
  for (const std::vector<Hook>& part : parts) {
    for (const Hook& hook : part) {
      if (hook.name != name || function == nullptr) continue;
      // Other threads may be calling through it.
      if (*hook.next != function) *hook.next = function;
      function = hook.function;
    }
  }
  return function;
}

template <class Function>
PFN_vkVoidFunction untyped(Function* function) {
  return reinterpret_cast<PFN_vkVoidFunction>(function);
}

PFN_vkVoidFunction find_for_device(VkDevice device, const char* name) {
  if (name == std::string_view("vkGetDeviceProcAddr")) return untyped(find_for_device);
  return hooked(name, next_device_function.load()(device, name));
}

PFN_vkVoidFunction find_for_instance(VkInstance instance, const char* name) {
  const std::string_view wanted = name;
  if (wanted == "vkCreateInstance") return untyped(create_instance);
  if (wanted == "vkGetInstanceProcAddr") return untyped(find_for_instance);
  if (wanted == "vkGetDeviceProcAddr") return untyped(find_for_device);
  const PFN_vkVoidFunction function = next_instance_function.load()(instance, name);
  const bool is_of_a_gpu = wanted.starts_with("vkGetPhysicalDevice") ||
                           wanted == "vkCreateDevice" ||
                           wanted == "vkEnumerateDeviceExtensionProperties";
  return is_of_a_gpu ? hooked(name, function) : function;
}

}  // namespace
}  // namespace tbuf::vulkan_double

extern "C" __attribute__((visibility("default"))) VkResult
vkNegotiateLoaderLayerInterfaceVersion(VkNegotiateLayerInterface* pVersionStruct) {
  pVersionStruct->loaderLayerInterfaceVersion = 2;
  pVersionStruct->pfnGetInstanceProcAddr = tbuf::vulkan_double::find_for_instance;
  pVersionStruct->pfnGetDeviceProcAddr = tbuf::vulkan_double::find_for_device;
  return VK_SUCCESS;
}
