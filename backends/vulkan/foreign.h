// Memory that something else owns, and memory that is shared through descriptors.
#pragma once

#include "backends/vulkan/heap.h"
#include "tbuf/abi/backend.h"

namespace tbuf::vulkan {

/// A buffer, and where the wanted bytes begin in it.
struct Imported {
  BufferRef buffer;
  VkDeviceSize offset;
  bool is_read_only = false;
};

/// Finds or makes the buffer for `size` bytes of the handle, or says why there is none.
Imported import_handle(const Api& api, Heap& heap, const tbuf_handle& handle, VkDeviceSize size);

/// Memory that `export_descriptor` takes. It is mapped and coherent if the host and the GPU have
/// the same memory.
BufferRef allocate_exportable(const Api& api, Heap& heap, VkDeviceSize size);

/// Returns a new descriptor, of type TBUF_HANDLE_OPAQUE_FD or TBUF_HANDLE_DMA_BUF.
int export_descriptor(const Api& api, const Buffer& buffer, tbuf_handle_type type);

}  // namespace tbuf::vulkan
