#include "backends/vulkan/loader.h"

#include <dlfcn.h>

#include <algorithm>
#include <string_view>

namespace tbuf::vulkan {
namespace {

[[noreturn]] void fail_for_lack_of_a_driver() {
  plugin::fail(ErrorCode::unavailable, "no Vulkan driver has found a device; install the GPU ",
               "vendor's driver, or the package mesa-vulkan-drivers");
}

/// The loader stays loaded.
PFN_vkGetInstanceProcAddr loaders_entry() {
  static const auto entry = [] {
    void* const library = dlopen("libvulkan.so.1", RTLD_NOW | RTLD_LOCAL);
    void* const symbol = library != nullptr ? dlsym(library, "vkGetInstanceProcAddr") : nullptr;
    if (symbol == nullptr) {
      plugin::fail(ErrorCode::unavailable, "cannot load the Vulkan loader (", dlerror(),
                   "); install the package libvulkan1");
    }
    return reinterpret_cast<PFN_vkGetInstanceProcAddr>(symbol);
  }();
  return entry;
}

VkInstance create_instance() {
  const PFN_vkGetInstanceProcAddr find = loaders_entry();
  const VkApplicationInfo application{.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO,
                                      .pEngineName = "tensorbuf",
                                      .apiVersion = VK_API_VERSION_1_2};
  const VkInstanceCreateInfo info{.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                                  .pApplicationInfo = &application};
  const auto create = reinterpret_cast<PFN_vkCreateInstance>(find(nullptr, "vkCreateInstance"));
  VkInstance instance = VK_NULL_HANDLE;
  const VkResult result = create(&info, nullptr, &instance);
  if (result == VK_ERROR_INCOMPATIBLE_DRIVER) fail_for_lack_of_a_driver();
  check(result, "vkCreateInstance");
  return instance;
}

std::vector<VkExtensionProperties> extensions_of(const InstanceApi& api, VkPhysicalDevice gpu) {
  constexpr const char* call = "vkEnumerateDeviceExtensionProperties";
  std::uint32_t count = 0;
  check(api.vkEnumerateDeviceExtensionProperties(gpu, nullptr, &count, nullptr), call);
  std::vector<VkExtensionProperties> all(count);
  check(api.vkEnumerateDeviceExtensionProperties(gpu, nullptr, &count, all.data()), call);
  return all;
}

const char* name_of(VkPhysicalDeviceType type) {
  switch (type) {
    case VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU:
      return "integrated";
    case VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU:
      return "discrete";
    case VK_PHYSICAL_DEVICE_TYPE_CPU:
      return "software";
    default:
      return "virtual";
  }
}

}  // namespace

Instance::Instance() : handle_(create_instance()), api_(loaders_entry(), handle_) {}

std::vector<VkPhysicalDevice> Instance::gpus() const {
  std::uint32_t count = 0;
  const VkResult result = api_.vkEnumeratePhysicalDevices(handle_, &count, nullptr);
  if (result == VK_ERROR_INITIALIZATION_FAILED) fail_for_lack_of_a_driver();
  check(result, "vkEnumeratePhysicalDevices");
  std::vector<VkPhysicalDevice> all(count);
  check(api_.vkEnumeratePhysicalDevices(handle_, &count, all.data()), "vkEnumeratePhysicalDevices");
  all.resize(count);
  if (all.empty()) fail_for_lack_of_a_driver();
  return all;
}

Gpu::Gpu(const InstanceApi& api, VkPhysicalDevice handle) {
  VkPhysicalDeviceProperties properties{};
  api.vkGetPhysicalDeviceProperties(handle, &properties);
  type = properties.deviceType;
  description = plugin::concat(properties.deviceName, ", ", name_of(type), ", Vulkan ",
                               VK_API_VERSION_MAJOR(properties.apiVersion), '.',
                               VK_API_VERSION_MINOR(properties.apiVersion));
  if (properties.apiVersion < VK_API_VERSION_1_2) {
    obstacle = "its driver is older than Vulkan 1.2; update it";
    return;
  }

  VkPhysicalDeviceVulkan11Features core11{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES};
  VkPhysicalDeviceVulkan12Features core12{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES,
                                          &core11};
  VkPhysicalDeviceFeatures2 all{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2, &core12};
  api.vkGetPhysicalDeviceFeatures2(handle, &all);
  if (core12.bufferDeviceAddress == VK_FALSE) {
    obstacle = "its driver has no bufferDeviceAddress; update it";
  }
  if (core12.storageBuffer8BitAccess != VK_FALSE && core11.storageBuffer16BitAccess != VK_FALSE) {
    features |= TBUF_VULKAN_SMALL_STORAGE;
  }

  const std::vector<VkQueueFamilyProperties> families = api.queue_families(handle);
  queue_family = std::ranges::find_if(families,
                                      [](const VkQueueFamilyProperties& family) {
                                        return (family.queueFlags & VK_QUEUE_COMPUTE_BIT) != 0;
                                      }) -
                 families.begin();
  if (queue_family == families.size()) obstacle = "it has no compute queue";

  const std::vector<VkExtensionProperties> offered = extensions_of(api, handle);
  for (const auto& [name, feature] :
       {std::pair(VK_EXT_EXTERNAL_MEMORY_HOST_EXTENSION_NAME, TBUF_VULKAN_HOST_MEMORY),
        std::pair(VK_KHR_EXTERNAL_MEMORY_FD_EXTENSION_NAME, TBUF_VULKAN_OPAQUE_FD),
        std::pair(VK_EXT_EXTERNAL_MEMORY_DMA_BUF_EXTENSION_NAME, TBUF_VULKAN_DMA_BUF)}) {
    if (std::ranges::count(offered, std::string_view(name), &VkExtensionProperties::extensionName) >
        0) {
      extensions.push_back(name);
      features |= feature;
    }
  }
}

OwnDevice::OwnDevice(std::uint32_t ordinal) {
  const InstanceApi& api = instance_.api();
  const std::vector<VkPhysicalDevice> gpus = instance_.gpus();
  if (ordinal >= gpus.size()) {
    plugin::fail(ErrorCode::unavailable, "the last Vulkan device is vulkan:", gpus.size() - 1);
  }
  const Gpu gpu(api, gpus[ordinal]);
  if (!gpu.obstacle.empty()) plugin::fail(ErrorCode::unavailable, gpu.obstacle);

  const VkBool32 small_storage = (gpu.features & TBUF_VULKAN_SMALL_STORAGE) != 0 ? 1 : 0;
  VkPhysicalDeviceVulkan11Features core11{
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES,
      .storageBuffer16BitAccess = small_storage};
  const VkPhysicalDeviceVulkan12Features core12{
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES,
      .pNext = &core11,
      .storageBuffer8BitAccess = small_storage,
      .timelineSemaphore = VK_TRUE,
      .bufferDeviceAddress = VK_TRUE};
  const float priority = 0.5F;
  const VkDeviceQueueCreateInfo queue{.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                      .queueFamilyIndex = gpu.queue_family,
                                      .queueCount = 1,
                                      .pQueuePriorities = &priority};
  const VkDeviceCreateInfo info{
      .sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
      .pNext = &core12,
      .queueCreateInfoCount = 1,
      .pQueueCreateInfos = &queue,
      .enabledExtensionCount = static_cast<std::uint32_t>(gpu.extensions.size()),
      .ppEnabledExtensionNames = gpu.extensions.data()};
  handles_ = {.struct_size = sizeof handles_,
              .get_instance_proc_addr = loaders_entry(),
              .instance = instance_.handle(),
              .physical_device = gpus[ordinal],
              .features = gpu.features,
              .queue_family = gpu.queue_family};
  check(api.vkCreateDevice(gpus[ordinal], &info, nullptr, &handles_.device), "vkCreateDevice");
  const auto find = [&](const char* name) {
    return api.vkGetDeviceProcAddr(handles_.device, name);
  };
  destroy_ = reinterpret_cast<PFN_vkDestroyDevice>(find("vkDestroyDevice"));
  reinterpret_cast<PFN_vkGetDeviceQueue>(find("vkGetDeviceQueue"))(
      handles_.device, gpu.queue_family, 0, &handles_.queue);
}

}  // namespace tbuf::vulkan
