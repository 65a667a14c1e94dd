#include "backends/vulkan/foreign.h"

#include <fcntl.h>
#include <unistd.h>

#include "backends/posix/descriptor.h"

namespace tbuf::vulkan {
namespace {

using plugin::fail;
using plugin::Hex;

/// A kind of descriptor.
struct Sharing {
  static Sharing of(tbuf_handle_type type) {
    if (type == TBUF_HANDLE_DMA_BUF) {
      return {VK_EXTERNAL_MEMORY_HANDLE_TYPE_DMA_BUF_BIT_EXT, TBUF_VULKAN_DMA_BUF, "dma-bufs"};
    }
    return {VK_EXTERNAL_MEMORY_HANDLE_TYPE_OPAQUE_FD_BIT, TBUF_VULKAN_OPAQUE_FD,
            "opaque descriptors"};
  }

  /// All zeros if the device lacks the extension.
  VkExternalMemoryProperties support(const Api& api) const {
    const VkPhysicalDeviceExternalBufferInfo info{
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_EXTERNAL_BUFFER_INFO,
        .usage = buffer_usage,
        .handleType = bit};
    VkExternalBufferProperties answer{VK_STRUCTURE_TYPE_EXTERNAL_BUFFER_PROPERTIES};
    if (api.has(feature)) {
      api.vkGetPhysicalDeviceExternalBufferProperties(api.physical_device, &info, &answer);
    }
    return answer.externalMemoryProperties;
  }

  VkExternalMemoryHandleTypeFlagBits bit;
  std::uint32_t feature;
  const char* name;
};

bool can(const VkExternalMemoryProperties& support, VkExternalMemoryFeatureFlagBits feature) {
  return (support.externalMemoryFeatures & feature) != 0;
}

/// An opaque descriptor must be imported as the type of memory that it was exported from.
DedicatedBuffer::Request shareable_memory(const Api& api, VkDeviceSize size) {
  if (api.is_discrete()) return {.size = size, .required = device_local};
  return {.size = size, .required = host_coherent, .preferred = host_cached | device_local};
}

Imported import_address(Heap& heap, VkDeviceAddress address, VkDeviceSize size) {
  if (BufferRef buffer = heap.find_address(address, size)) {
    return {buffer, address - buffer->address};
  }
  if (const BufferRef buffer = heap.find_address(address, 1)) {
    fail(ErrorCode::out_of_range, "the tensor takes ", size, " bytes, and the buffer has ",
         buffer->address + buffer->size - address, " from ", Hex{address});
  }
  fail(ErrorCode::invalid_argument, Hex{address}, " is in no buffer that this device knows; ",
       "a copy needs the VkBuffer, so wrap that with tbuf::vulkan::wrap");
}

Imported import_buffer(const Api& api, Heap& heap, const tbuf_handle& handle, VkDeviceSize size) {
  const auto* const given = reinterpret_cast<const tbuf_vulkan_buffer*>(handle.value);
  if (given == nullptr || given->struct_size < sizeof *given || given->buffer == VK_NULL_HANDLE) {
    fail(ErrorCode::invalid_argument, "the handle is not a tbuf_vulkan_buffer with a VkBuffer");
  }
  if (given->device != api.device) {
    fail(ErrorCode::invalid_argument, "the VkBuffer belongs to another VkDevice");
  }
  if ((given->usage & transfer_usage) != transfer_usage) {
    fail(ErrorCode::invalid_argument, "the VkBuffer needs VK_BUFFER_USAGE_TRANSFER_SRC_BIT and ",
         "VK_BUFFER_USAGE_TRANSFER_DST_BIT");
  }
  if (handle.offset + size > given->size) {
    fail(ErrorCode::out_of_range, "the tensor takes ", size, " bytes from offset ", handle.offset,
         ", and the VkBuffer has ", given->size);
  }
  if ((given->usage & VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT) != 0) {
    BufferRef known = heap.find_address(api.address_of(given->buffer), given->size);
    if (known && known->buffer == given->buffer) return {known, handle.offset};
  }
  return {heap.wrap(*given), handle.offset};
}

/// The driver takes whole pages.
Imported import_pointer(const Api& api, Heap& heap, std::uintptr_t pointer, VkDeviceSize size) {
  auto* const host = reinterpret_cast<std::byte*>(pointer);
  if (BufferRef own = heap.find_pointer(host, size)) {
    return {own, static_cast<VkDeviceSize>(host - own->host)};
  }
  if (!api.has(TBUF_VULKAN_HOST_MEMORY)) {
    fail(ErrorCode::unsupported, "importing host memory needs VK_EXT_external_memory_host");
  }
  VkPhysicalDeviceExternalMemoryHostPropertiesEXT limits{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_EXTERNAL_MEMORY_HOST_PROPERTIES_EXT};
  VkPhysicalDeviceProperties2 all{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2, &limits};
  api.vkGetPhysicalDeviceProperties2(api.physical_device, &all);
  const VkDeviceSize page = limits.minImportedHostPointerAlignment;
  const VkDeviceSize offset = pointer % page;

  const VkImportMemoryHostPointerInfoEXT import{
      .sType = VK_STRUCTURE_TYPE_IMPORT_MEMORY_HOST_POINTER_INFO_EXT,
      .handleType = VK_EXTERNAL_MEMORY_HANDLE_TYPE_HOST_ALLOCATION_BIT_EXT,
      .pHostPointer = host - offset};
  VkMemoryHostPointerPropertiesEXT types{VK_STRUCTURE_TYPE_MEMORY_HOST_POINTER_PROPERTIES_EXT};
  TBUF_VK(api, vkGetMemoryHostPointerPropertiesEXT, import.handleType, import.pHostPointer, &types);
  BufferRef buffer = heap.allocate_dedicated({.size = posix::round_up(offset + size, page),
                                              .required = VK_MEMORY_PROPERTY_HOST_COHERENT_BIT,
                                              .allowed_types = types.memoryTypeBits,
                                              .handle_types = import.handleType,
                                              .chain = &import});
  buffer->host = host - offset;
  buffer->properties |= host_coherent | host_cached;  // The mapping is the program's own.
  return {buffer, offset};
}

Imported import_descriptor(const Api& api, Heap& heap, const tbuf_handle& handle,
                           VkDeviceSize size) {
  const Sharing sharing = Sharing::of(handle.type);
  const VkExternalMemoryProperties support = sharing.support(api);
  if (!can(support, VK_EXTERNAL_MEMORY_FEATURE_IMPORTABLE_BIT)) {
    fail(ErrorCode::unsupported, "the driver does not import ", sharing.name);
  }
  posix::Descriptor file = posix::Descriptor::duplicate(handle.value);
  const VkImportMemoryFdInfoKHR import{.sType = VK_STRUCTURE_TYPE_IMPORT_MEMORY_FD_INFO_KHR,
                                       .handleType = sharing.bit,
                                       .fd = file.get()};
  DedicatedBuffer::Request request = shareable_memory(api, handle.offset + size);
  if (handle.type == TBUF_HANDLE_DMA_BUF) {
    VkMemoryFdPropertiesKHR types{VK_STRUCTURE_TYPE_MEMORY_FD_PROPERTIES_KHR};
    TBUF_VK(api, vkGetMemoryFdPropertiesKHR, sharing.bit, import.fd, &types);
    posix::require_room(handle, size, lseek(file.get(), 0, SEEK_END));
    request = {
        .size = request.size, .preferred = device_local, .allowed_types = types.memoryTypeBits};
  }
  request.handle_types = sharing.bit;
  request.names_its_buffer = can(support, VK_EXTERNAL_MEMORY_FEATURE_DEDICATED_ONLY_BIT);
  request.chain = &import;
  request.once_allocated = [&] { file.release(); };  // The driver has taken it over.
  const bool is_read_only = handle.type == TBUF_HANDLE_DMA_BUF && !file.is_writable();
  return {heap.allocate_dedicated(request), handle.offset, is_read_only};
}

}  // namespace

Imported import_handle(const Api& api, Heap& heap, const tbuf_handle& handle, VkDeviceSize size) {
  switch (handle.type) {
    case TBUF_HANDLE_DEVICE_ADDRESS:
      return import_address(heap, handle.value, size);
    case TBUF_HANDLE_NATIVE:
      return import_buffer(api, heap, handle, size);
    case TBUF_HANDLE_HOST_POINTER:
      return import_pointer(api, heap, handle.value, size);
    case TBUF_HANDLE_OPAQUE_FD:
    case TBUF_HANDLE_DMA_BUF:
      return import_descriptor(api, heap, handle, size);
    default:
      fail(ErrorCode::unsupported, "Vulkan imports no memfd; map it, and import the pointer");
  }
}

BufferRef allocate_exportable(const Api& api, Heap& heap, VkDeviceSize size) {
  DedicatedBuffer::Request request = shareable_memory(api, size);
  for (const tbuf_handle_type type : {TBUF_HANDLE_DMA_BUF, TBUF_HANDLE_OPAQUE_FD}) {
    const Sharing sharing = Sharing::of(type);
    const VkExternalMemoryProperties support = sharing.support(api);
    if (!can(support, VK_EXTERNAL_MEMORY_FEATURE_EXPORTABLE_BIT) ||
        (request.handle_types & ~support.compatibleHandleTypes) != 0) {
      continue;
    }
    request.handle_types |= sharing.bit;
    request.names_its_buffer |= can(support, VK_EXTERNAL_MEMORY_FEATURE_DEDICATED_ONLY_BIT);
  }
  if (request.handle_types == 0) fail(ErrorCode::unsupported, "the driver exports no descriptors");
  const VkExportMemoryAllocateInfo exportable{
      .sType = VK_STRUCTURE_TYPE_EXPORT_MEMORY_ALLOCATE_INFO, .handleTypes = request.handle_types};
  request.chain = &exportable;
  BufferRef buffer = heap.allocate_dedicated(request);
  buffer->exports_as = request.handle_types;
  return buffer;
}

int export_descriptor(const Api& api, const Buffer& buffer, tbuf_handle_type type) {
  const Sharing sharing = Sharing::of(type);
  if (buffer.exports_as == 0) {
    fail(ErrorCode::unsupported, "only shared or device memory that was allocated with the URI ",
         "option export=1 has a descriptor");
  }
  if ((buffer.exports_as & sharing.bit) == 0) {
    fail(ErrorCode::unsupported, "the driver does not export ", sharing.name);
  }
  const VkMemoryGetFdInfoKHR info{.sType = VK_STRUCTURE_TYPE_MEMORY_GET_FD_INFO_KHR,
                                  .memory = buffer.dedicated->memory(),
                                  .handleType = sharing.bit};
  int descriptor = -1;
  TBUF_VK(api, vkGetMemoryFdKHR, &info, &descriptor);
  fcntl(descriptor, F_SETFD, FD_CLOEXEC);
  return descriptor;
}

}  // namespace tbuf::vulkan
