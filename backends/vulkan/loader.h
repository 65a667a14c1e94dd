// Finds the GPUs through the system's Vulkan loader, and creates devices on them.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "backends/vulkan/api.h"

namespace tbuf::vulkan {

/// Creating one throws `unavailable`, with the remedy, if there is no loader or no driver.
class Instance {
 public:
  Instance();
  Instance(const Instance&) = delete;
  Instance& operator=(const Instance&) = delete;
  ~Instance() { api_.vkDestroyInstance(handle_, nullptr); }

  /// In the loader's order. There is at least one.
  std::vector<VkPhysicalDevice> gpus() const;

  VkInstance handle() const { return handle_; }
  const InstanceApi& api() const { return api_; }

 private:
  VkInstance handle_;
  InstanceApi api_;
};

/// What a physical device offers.
struct Gpu {
  Gpu(const InstanceApi& api, VkPhysicalDevice handle);

  VkPhysicalDeviceType type;
  std::string description;
  std::string obstacle;  ///< Why it cannot be used, or empty.
  std::uint32_t queue_family = 0;
  std::uint32_t features = 0;
  std::vector<const char*> extensions;
};

/// A device that the library has created, with one queue and an instance of its own.
class OwnDevice {
 public:
  explicit OwnDevice(std::uint32_t ordinal);
  OwnDevice(const OwnDevice&) = delete;
  OwnDevice& operator=(const OwnDevice&) = delete;
  ~OwnDevice() { destroy_(handles_.device, nullptr); }

  const tbuf_vulkan_device& handles() const { return handles_; }

 private:
  Instance instance_;
  tbuf_vulkan_device handles_{};
  PFN_vkDestroyDevice destroy_ = nullptr;
};

}  // namespace tbuf::vulkan
