// What the native handles of the `vulkan` backend point to. Programs use <tbuf/interop/vulkan.hpp>.
// An op, which does not link the library, includes only this.
//
// As in <tbuf/abi/base.h>, a struct only ever grows at its end, and its owner sets `struct_size`.
#pragma once

#include <vulkan/vulkan_core.h>

#include <cstddef>
#include <cstdint>
#include <exception>

#include "tbuf/abi/error.h"
#include "tbuf/abi/failure.h"

/// The optional parts of Vulkan that a device was created with.
enum : std::uint32_t {
  TBUF_VULKAN_SMALL_STORAGE = 1 << 0,  ///< storageBuffer8BitAccess and storageBuffer16BitAccess.
  TBUF_VULKAN_HOST_MEMORY = 1 << 1,    ///< VK_EXT_external_memory_host.
  TBUF_VULKAN_OPAQUE_FD = 1 << 2,      ///< VK_KHR_external_memory_fd.
  TBUF_VULKAN_DMA_BUF = 1 << 3,        ///< That, and VK_EXT_external_memory_dma_buf.
};

/// `Device::native_handle` and `tbuf_context.native_device` point to one, and `Device::adopt`
/// copies one. It is a device of Vulkan 1.2 or later, with timelineSemaphore and
/// bufferDeviceAddress.
struct tbuf_vulkan_device {
  std::size_t struct_size;
  PFN_vkGetInstanceProcAddr get_instance_proc_addr;
  VkInstance instance;
  VkPhysicalDevice physical_device;
  VkDevice device;
  std::uint32_t features;
  std::uint32_t queue_family;  ///< It has VK_QUEUE_COMPUTE_BIT.
  VkQueue queue;
  /// If they are set, the library uses the queue only between these two, from any thread.
  void (*lock_queue)(void* queue_lock);
  void (*unlock_queue)(void* queue_lock);
  void* queue_lock;
};

/// `Stream::native_handle` and `tbuf_call.stream` point to one. What either call queues runs after
/// the stream's earlier work and before its later work, with barriers on both sides.
struct tbuf_vulkan_stream {
  std::size_t struct_size;
  /// Calls `body` at once, with a command buffer to add to. It must not call the library.
  tbuf_status (*record)(const tbuf_vulkan_stream* stream,
                        void (*body)(VkCommandBuffer commands, void* context), void* context,
                        tbuf_error* error);
  /// As vkQueueSubmit, with one batch. What it signals does not cover earlier copies to ordinary
  /// host memory, which the library finishes itself.
  tbuf_status (*submit)(const tbuf_vulkan_stream* stream, const VkSubmitInfo* batch, VkFence fence,
                        tbuf_error* error);
};

/// A memory's native handle, and `tbuf_location.native`, point to one.
struct tbuf_vulkan_buffer {
  std::size_t struct_size;
  VkDevice device;
  VkBuffer buffer;
  VkDeviceSize size;
  VkBufferUsageFlags usage;
};

namespace tbuf::vulkan {

namespace detail {

inline void throw_if_failed(tbuf_status status, const tbuf_error& error) {
  if (status == TBUF_DEVICE_LOST) throw plugin::DeviceLost(error.message);
  if (status != TBUF_OK) throw Error(static_cast<ErrorCode>(status), error.message);
}

}  // namespace detail

/// Calls `body(VkCommandBuffer)`, which adds commands in the stream's order and must not call the
/// library. If it throws, what it has added still runs.
template <class Body>
void record(const tbuf_vulkan_stream& stream, Body body) {
  std::exception_ptr thrown;
  auto guarded = [&](VkCommandBuffer commands) noexcept {
    try {
      body(commands);
    } catch (...) {
      thrown = std::current_exception();
    }
  };
  const auto call = [](VkCommandBuffer commands, void* context) {
    (*static_cast<decltype(guarded)*>(context))(commands);
  };
  tbuf_error error;
  detail::throw_if_failed(stream.record(&stream, call, &guarded, &error), error);
  if (thrown) std::rethrow_exception(thrown);
}

}  // namespace tbuf::vulkan
