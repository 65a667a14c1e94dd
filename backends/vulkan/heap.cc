#include "backends/vulkan/heap.h"

#include <algorithm>
#include <span>

namespace tbuf::vulkan {
namespace {

constexpr VkDeviceSize buffer_alignment = 256;

/// The allocator's default of 256 MiB is much of a small board's memory.
constexpr VkDeviceSize block_size = 64 << 20;

VkDeviceSize max_allocation_size(const Api& api) {
  VkPhysicalDeviceMaintenance3Properties limits{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MAINTENANCE_3_PROPERTIES};
  VkPhysicalDeviceProperties2 all{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2, &limits};
  api.vkGetPhysicalDeviceProperties2(api.physical_device, &all);
  return limits.maxMemoryAllocationSize;
}

}  // namespace

Heap::Heap(const Api& api) : api_(api), max_allocation_size_(max_allocation_size(api)) {
  const VmaVulkanFunctions functions{.vkGetInstanceProcAddr = api.get_instance_proc_addr,
                                     .vkGetDeviceProcAddr = api.vkGetDeviceProcAddr};
  const VmaAllocatorCreateInfo info{.flags = VMA_ALLOCATOR_CREATE_BUFFER_DEVICE_ADDRESS_BIT,
                                    .physicalDevice = api.physical_device,
                                    .device = api.device,
                                    .preferredLargeHeapBlockSize = block_size,
                                    .pVulkanFunctions = &functions,
                                    .instance = api.instance,
                                    .vulkanApiVersion = VK_API_VERSION_1_2};
  check(vmaCreateAllocator(&info, &allocator_), "vmaCreateAllocator");
}

VkDeviceSize Heap::capacity(VkMemoryPropertyFlags flags) const {
  VkDeviceSize largest = 0;
  for (const VkMemoryType& type : std::span(api_.memory.memoryTypes, api_.memory.memoryTypeCount)) {
    if ((type.propertyFlags & flags) != flags) continue;
    largest = std::max(largest, api_.memory.memoryHeaps[type.heapIndex].size);
  }
  return largest;
}

/// Asking a driver for more than this is not an error that it has to report.
void Heap::check_size(VkDeviceSize size, VkMemoryPropertyFlags required) const {
  const VkDeviceSize limit = std::min(max_allocation_size_, capacity(required));
  if (size <= limit) return;
  plugin::fail(ErrorCode::out_of_memory, "cannot allocate ", size,
               " bytes, as one allocation holds at most ", limit);
}

BufferRef Heap::make_blank(VkDeviceSize size) {
  const tbuf_vulkan_buffer handle{sizeof handle, api_.device, VK_NULL_HANDLE, size, buffer_usage};
  return {new Buffer{handle}, [this](Buffer* buffer) { destroy(buffer); }};
}

void Heap::publish(const BufferRef& buffer) {
  if ((buffer->usage & VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT) == 0) return;
  buffer->address = api_.address_of(buffer->buffer);
  by_address_.add(buffer->address, buffer->size, buffer);
}

void Heap::destroy(Buffer* buffer) noexcept {
  by_address_.remove(buffer->address, buffer);
  by_pointer_.remove(reinterpret_cast<std::uintptr_t>(buffer->host), buffer);
  if (buffer->has_aliases) --aliased_count_;
  if (buffer->allocation != nullptr) {
    // A line that stayed dirty would one day be written over what the GPU gave its next owner.
    if (buffer->host != nullptr)
      vmaFlushAllocation(allocator_, buffer->allocation, 0, buffer->size);
    vmaDestroyBuffer(allocator_, buffer->buffer, buffer->allocation);
  }
  delete buffer;
}

BufferRef Heap::allocate(VkDeviceSize size, VkMemoryPropertyFlags required,
                         VkMemoryPropertyFlags preferred) {
  check_size(size, required);
  const bool is_mapped = ((required | preferred) & host_visible) != 0;
  const VkBufferCreateInfo info = describe_buffer(size);
  const VmaAllocationCreateInfo wanted{
      .flags = is_mapped ? VmaAllocationCreateFlags{VMA_ALLOCATION_CREATE_MAPPED_BIT} : 0,
      .requiredFlags = required,
      .preferredFlags = preferred};
  BufferRef buffer = make_blank(size);
  VmaAllocationInfo given{};
  const VkResult result = vmaCreateBufferWithAlignment(
      allocator_, &info, &wanted, buffer_alignment, &buffer->buffer, &buffer->allocation, &given);
  if (result != VK_SUCCESS) check(result, plugin::concat("allocating ", size, " bytes").c_str());
  buffer->host = static_cast<std::byte*>(given.pMappedData);
  buffer->properties = api_.memory.memoryTypes[given.memoryType].propertyFlags;
  publish(buffer);
  if (buffer->host != nullptr && buffer->has(host_coherent)) {
    by_pointer_.add(reinterpret_cast<std::uintptr_t>(buffer->host), size, buffer);
  }
  return buffer;
}

BufferRef Heap::allocate_dedicated(const DedicatedBuffer::Request& request) {
  check_size(request.size, request.required);
  BufferRef buffer = make_blank(request.size);
  buffer->dedicated = std::make_unique<DedicatedBuffer>(api_, request);
  buffer->buffer = buffer->dedicated->buffer();
  buffer->host = buffer->dedicated->host();
  buffer->properties = buffer->dedicated->properties();
  buffer->has_aliases = true;
  ++aliased_count_;
  publish(buffer);
  return buffer;
}

BufferRef Heap::wrap(const tbuf_vulkan_buffer& foreign) {
  BufferRef buffer = make_blank(foreign.size);
  buffer->buffer = foreign.buffer;
  buffer->usage = foreign.usage;
  publish(buffer);
  return buffer;
}

void Heap::flush(const Slice& slice) const {
  if (slice.buffer->has(host_coherent)) return;
  check(vmaFlushAllocation(allocator_, slice.buffer->allocation, slice.offset, slice.size),
        "vkFlushMappedMemoryRanges");
}

void Heap::invalidate(const Slice& slice) const {
  if (slice.buffer->has(host_coherent)) return;
  check(vmaInvalidateAllocation(allocator_, slice.buffer->allocation, slice.offset, slice.size),
        "vkInvalidateMappedMemoryRanges");
}

}  // namespace tbuf::vulkan
