// Fails calls on request, and counts objects and commands.
#include "tests/doubles/vulkan/hooks.h"

namespace tbuf::vulkan_double {
namespace {

Control& state = vulkan_double_control;

/// Every call that is hooked here may run out of memory, and some may find the device lost.
bool is_due(bool may_lose_the_device = false) {
  if (state.failure == VK_ERROR_DEVICE_LOST && !may_lose_the_device) return false;
  return state.calls_until_failure > 0 && state.calls_until_failure.fetch_sub(1) == 1;
}

template <class Next, class... Arguments>
VkResult create(Next next, Arguments... arguments) {
  const VkResult result = is_due() ? state.failure.load() : next(arguments...);
  if (result == VK_SUCCESS) ++state.live_objects;
  return result;
}

template <class Next, class Handle>
void destroy(Next next, VkDevice device, Handle handle, const VkAllocationCallbacks* allocator) {
  if (handle != VK_NULL_HANDLE) --state.live_objects;
  next(device, handle, allocator);
}

}  // namespace

#define TBUF_OBJECT(make, unmake)                            \
  TBUF_HOOK(                                                 \
      make, (auto... all) { return create(next, all...); }), \
      TBUF_HOOK(unmake, (auto... all) { destroy(next, all...); })
#define TBUF_FALLIBLE(name, may_lose_the_device) \
  TBUF_HOOK(                                     \
      name,                                      \
      (auto... all) { return is_due(may_lose_the_device) ? state.failure.load() : next(all...); })
#define TBUF_COUNTED(name, counter) \
  TBUF_HOOK(                        \
      name, (auto... all) {         \
        ++state.counter;            \
        return next(all...);        \
      })

std::vector<Hook> fault_hooks() {
  return {
      TBUF_HOOK(
          vkCreateDevice, (auto... all) { return create(next, all...); }),
      TBUF_HOOK(
          vkDestroyDevice,
          (auto... all) {
            --state.live_objects;
            next(all...);
          }),
      TBUF_OBJECT(vkAllocateMemory, vkFreeMemory),
      TBUF_OBJECT(vkCreateBuffer, vkDestroyBuffer),
      TBUF_OBJECT(vkCreateCommandPool, vkDestroyCommandPool),
      TBUF_OBJECT(vkCreateComputePipelines, vkDestroyPipeline),
      TBUF_OBJECT(vkCreatePipelineLayout, vkDestroyPipelineLayout),
      TBUF_OBJECT(vkCreateSemaphore, vkDestroySemaphore),
      TBUF_OBJECT(vkCreateShaderModule, vkDestroyShaderModule),
      TBUF_COUNTED(vkCmdDispatch, dispatches),
      TBUF_COUNTED(vkCmdPipelineBarrier, barriers),
      TBUF_COUNTED(vkQueueSubmit, submissions),
      TBUF_FALLIBLE(vkAllocateCommandBuffers, false),
      TBUF_FALLIBLE(vkBeginCommandBuffer, false),
      TBUF_FALLIBLE(vkBindBufferMemory, false),
      TBUF_FALLIBLE(vkBindBufferMemory2, false),
      TBUF_FALLIBLE(vkEndCommandBuffer, false),
      TBUF_FALLIBLE(vkFlushMappedMemoryRanges, false),
      TBUF_FALLIBLE(vkInvalidateMappedMemoryRanges, false),
      TBUF_FALLIBLE(vkMapMemory, false),
      TBUF_FALLIBLE(vkGetSemaphoreCounterValue, true),
      TBUF_FALLIBLE(vkQueueSubmit, true),
      TBUF_FALLIBLE(vkWaitSemaphores, true),
  };
}

}  // namespace tbuf::vulkan_double
