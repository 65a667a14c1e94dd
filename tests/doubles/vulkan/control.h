// What a test can tell the layer, and learn from it.
#pragma once

#include <dlfcn.h>
#include <vulkan/vulkan_core.h>

#include <atomic>

namespace tbuf::vulkan_double {

struct Control {
  /// Counts down at each call that may fail, and the one that brings it to 0 fails with `failure`.
  /// Only calls that Vulkan allows to give that result are counted.
  std::atomic<int> calls_until_failure{0};
  std::atomic<VkResult> failure{VK_ERROR_OUT_OF_DEVICE_MEMORY};

  /// Devices, buffers, memory, semaphores, command pools, shader modules, pipelines and layouts.
  std::atomic<int> live_objects{0};
  std::atomic<int> submissions{0};
  std::atomic<int> barriers{0};
  std::atomic<int> dispatches{0};
  std::atomic<VkDeviceSize> bytes_flushed{0};
  std::atomic<VkDeviceSize> bytes_invalidated{0};
};

inline Control& control() {
  static auto* const found = static_cast<Control*>(
      dlsym(dlopen("tests/doubles/vulkan/liblayer.so", RTLD_NOW), "vulkan_double_control"));
  return *found;
}

}  // namespace tbuf::vulkan_double
