// How the layer's parts take over Vulkan's functions. Every instance and device in a test has the
// same driver below it, so one pointer to the next function serves them all.
#pragma once

#include <vulkan/vulkan_core.h>

#include <vector>

#include "tests/doubles/vulkan/control.h"

namespace tbuf::vulkan_double {

extern "C" __attribute__((visibility("default"))) Control vulkan_double_control;

struct Hook {
  const char* name;
  PFN_vkVoidFunction function;
  PFN_vkVoidFunction* next;
};

/// The layer's parts. The first is nearest to the program, and the second to the driver.
std::vector<Hook> fault_hooks();
std::vector<Hook> machine_hooks();

}  // namespace tbuf::vulkan_double

/// A hook whose body, in the macro's last arguments, follows its parameters and may call `next`.
#define TBUF_HOOK(name, ...)                                                                  \
  [] {                                                                                        \
    static PFN_##name next;                                                                   \
    const PFN_##name function = [] __VA_ARGS__;                                               \
    return ::tbuf::vulkan_double::Hook{#name, reinterpret_cast<PFN_vkVoidFunction>(function), \
                                       reinterpret_cast<PFN_vkVoidFunction*>(&next)};         \
  }()
