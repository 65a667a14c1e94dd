#include "tests/backends/vulkan/application.h"

#include <vulkan/vulkan_core.h>

namespace tbuf::vulkan_test {

using vulkan::check;

Application::Application(std::uint32_t ordinal)
    : features{.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES,
               .timelineSemaphore = VK_TRUE,
               .bufferDeviceAddress = VK_TRUE},
      device_info_{VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO, &features},
      foreign_{.get_instance_proc_addr = vkGetInstanceProcAddr,
               .create_info = &device_info_,
               .queue_mutex = &queue_mutex_} {
  const VkApplicationInfo program{.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO,
                                  .apiVersion = VK_API_VERSION_1_2};
  const VkInstanceCreateInfo instance_info{.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                                           .pApplicationInfo = &program};
  check(vkCreateInstance(&instance_info, nullptr, &foreign_.instance), "vkCreateInstance");
  std::uint32_t count = 0;
  vkEnumeratePhysicalDevices(foreign_.instance, &count, nullptr);
  std::vector<VkPhysicalDevice> gpus(count);
  vkEnumeratePhysicalDevices(foreign_.instance, &count, gpus.data());
  foreign_.physical_device = gpus.at(ordinal);
  vkGetPhysicalDeviceQueueFamilyProperties(foreign_.physical_device, &count, nullptr);

  const float priority = 1;
  const VkDeviceQueueCreateInfo queue{.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                      .queueCount = 1,
                                      .pQueuePriorities = &priority};
  VkDeviceCreateInfo with_queue = device_info_;
  with_queue.queueCreateInfoCount = 1;
  with_queue.pQueueCreateInfos = &queue;
  check(vkCreateDevice(foreign_.physical_device, &with_queue, nullptr, &foreign_.device),
        "vkCreateDevice");
  vkGetDeviceQueue(foreign_.device, 0, 0, &foreign_.queue);
  api_.emplace(tbuf_vulkan_device{sizeof(tbuf_vulkan_device), vkGetInstanceProcAddr,
                                  foreign_.instance, foreign_.physical_device, foreign_.device});
}

Application::~Application() {
  for (const MappedBuffer& each : buffers_) {
    vkDestroyBuffer(foreign_.device, each.buffer, nullptr);
    vkFreeMemory(foreign_.device, each.memory, nullptr);
  }
  vkDestroyDevice(foreign_.device, nullptr);
  vkDestroyInstance(foreign_.instance, nullptr);
}

Application::MappedBuffer Application::make_buffer(VkDeviceSize size, VkBufferUsageFlags usage) {
  MappedBuffer& made = buffers_.emplace_back();
  made.info = {.sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO, .size = size, .usage = usage};
  TBUF_VK(api(), vkCreateBuffer, &made.info, nullptr, &made.buffer);
  VkMemoryRequirements needs{};
  vkGetBufferMemoryRequirements(foreign_.device, made.buffer, &needs);
  const VkMemoryAllocateFlagsInfo addressed{.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO,
                                            .flags = VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT};
  const VkMemoryAllocateInfo memory{
      VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, &addressed, needs.size,
      api().find_memory_type(needs.memoryTypeBits, vulkan::host_coherent).value()};
  TBUF_VK(api(), vkAllocateMemory, &memory, nullptr, &made.memory);
  TBUF_VK(api(), vkBindBufferMemory, made.buffer, made.memory, 0);
  TBUF_VK(api(), vkMapMemory, made.memory, 0, size, 0, reinterpret_cast<void**>(&made.bytes));
  return made;
}

}  // namespace tbuf::vulkan_test
