#pragma once

#include <vk_mem_alloc.h>

#include <atomic>
#include <memory>
#include <optional>

#include "backends/vulkan/dedicated_buffer.h"
#include "backends/vulkan/hazards.h"
#include "backends/vulkan/range_index.h"

namespace tbuf::vulkan {

/// A VkBuffer that the backend has allocated, imported or been given.
struct Buffer : tbuf_vulkan_buffer {
  bool has(VkMemoryPropertyFlags wanted) const { return (properties & wanted) == wanted; }

  VkDeviceAddress address = 0;  ///< A program's own buffer may have none.
  std::byte* host = nullptr;    ///< If it is mapped.
  VkMemoryPropertyFlags properties = 0;
  bool has_aliases = false;  ///< As in `Touch`.
  VkExternalMemoryHandleTypeFlags exports_as = 0;
  VmaAllocation allocation = nullptr;
  std::unique_ptr<DedicatedBuffer> dedicated;
};
using BufferRef = std::shared_ptr<Buffer>;

/// Some bytes of a buffer.
struct Slice {
  Touch read() const { return touch(false); }
  Touch written() const { return touch(true); }
  VkDeviceAddress address() const { return buffer->address + offset; }
  std::byte* host() const { return buffer->host + offset; }
  Slice part(VkDeviceSize from, VkDeviceSize count) const { return {buffer, offset + from, count}; }

  const Buffer* buffer;
  VkDeviceSize offset;
  VkDeviceSize size;

 private:
  Touch touch(bool writes) const {
    if (buffer->address == 0) return {0, UINT64_MAX, writes, buffer->has_aliases};
    return {address(), address() + size, writes, buffer->has_aliases};
  }
};

/// Makes a device's buffers, and finds them by their addresses. It outlives them. Thread-safe.
class Heap {
 public:
  explicit Heap(const Api& api);
  Heap(const Heap&) = delete;
  Heap& operator=(const Heap&) = delete;
  ~Heap() { vmaDestroyAllocator(allocator_); }

  /// Takes a part of a larger block. It is mapped if either set of flags has `host_visible`, and
  /// the memory has it too.
  BufferRef allocate(VkDeviceSize size, VkMemoryPropertyFlags required,
                     VkMemoryPropertyFlags preferred = 0);
  /// For memory that others reach too.
  BufferRef allocate_dedicated(const DedicatedBuffer::Request& request);
  /// The program's buffer, which stays its own.
  BufferRef wrap(const tbuf_vulkan_buffer& foreign);

  /// These widen the slice to whole atoms, and do nothing on coherent memory.
  void flush(const Slice& slice) const;
  void invalidate(const Slice& slice) const;

  BufferRef find_address(VkDeviceAddress address, VkDeviceSize size) const {
    return by_address_.find(address, size);
  }
  /// Finds only coherent memory from `allocate`, whose two sides are one.
  BufferRef find_pointer(const std::byte* host, VkDeviceSize size) const {
    return by_pointer_.find(reinterpret_cast<std::uintptr_t>(host), size);
  }

  /// What the program's own commands are taken to touch.
  Touch anything() const { return {0, UINT64_MAX, true, aliased_count_ > 0}; }

  bool has_type(VkMemoryPropertyFlags flags) const {
    return api_.find_memory_type(~0U, flags).has_value();
  }
  /// The flags, with `host_cached` if a type has that too.
  VkMemoryPropertyFlags cached_if_possible(VkMemoryPropertyFlags flags) const {
    return has_type(flags | host_cached) ? flags | host_cached : flags;
  }
  /// The size of the largest heap that has such a type.
  VkDeviceSize capacity(VkMemoryPropertyFlags flags) const;

 private:
  BufferRef make_blank(VkDeviceSize size);
  void publish(const BufferRef& buffer);
  void destroy(Buffer* buffer) noexcept;
  void check_size(VkDeviceSize size, VkMemoryPropertyFlags required) const;

  const Api& api_;
  VkDeviceSize max_allocation_size_;
  VmaAllocator allocator_ = nullptr;
  RangeIndex<Buffer> by_address_;
  RangeIndex<Buffer> by_pointer_;
  std::atomic<std::size_t> aliased_count_{0};
};

}  // namespace tbuf::vulkan
