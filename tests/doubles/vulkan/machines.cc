// Gives lavapipe the memory of the machine that VULKAN_DOUBLE names:
//
//   discrete     Memory that the host cannot map, and coherent memory of the host's.
//   noncoherent  As on Mali: memory is either coherent or cached.
//   bytewise     The same, but a flush or an invalidation is exact, and does not widen to 64 bytes.
//   uncached     As on a Raspberry Pi: all memory is coherent, and none is cached.
//
// With none of these, nothing changes. The host maps a second copy of non-coherent memory, which
// only a flush or an invalidation joins to the first. All these machines have dma-bufs, which are
// lavapipe's opaque descriptors under another name.
#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <span>
#include <string_view>

#include "tests/doubles/vulkan/hooks.h"

namespace tbuf::vulkan_double {
namespace {

constexpr VkMemoryPropertyFlags local = VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT;
constexpr VkMemoryPropertyFlags visible = VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT;
constexpr VkMemoryPropertyFlags coherent = VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
constexpr VkMemoryPropertyFlags cached = VK_MEMORY_PROPERTY_HOST_CACHED_BIT;

constexpr auto opaque_fd = VK_EXTERNAL_MEMORY_HANDLE_TYPE_OPAQUE_FD_BIT;
constexpr auto dma_buf = VK_EXTERNAL_MEMORY_HANDLE_TYPE_DMA_BUF_BIT_EXT;
constexpr std::string_view dma_buf_extension = VK_EXT_EXTERNAL_MEMORY_DMA_BUF_EXTENSION_NAME;

std::string_view machine() {
  const char* const name = std::getenv("VULKAN_DOUBLE");
  return name != nullptr ? name : "";
}

std::vector<VkMemoryType> memory_types() {
  if (machine() == "discrete") {
    return {{local, 0}, {visible | coherent, 1}, {visible | coherent | cached, 1}};
  }
  if (machine() == "noncoherent" || machine() == "bytewise") {
    return {{local | visible | coherent}, {local | visible | cached}};
  }
  if (machine() == "uncached") return {{local | visible | coherent}};
  return {{local | visible | coherent | cached}};
}

std::uint32_t types_with(VkMemoryPropertyFlags flags) {
  const std::vector<VkMemoryType> types = memory_types();
  std::uint32_t bits = 0;
  for (std::size_t i = 0; i < types.size(); ++i) {
    if ((types[i].propertyFlags & flags) == flags) bits |= 1U << i;
  }
  return bits;
}

void disguise(VkPhysicalDeviceMemoryProperties& memory) {
  const std::vector<VkMemoryType> types = memory_types();
  memory.memoryTypeCount = types.size();
  std::ranges::copy(types, memory.memoryTypes);
  if (machine() == "discrete") memory.memoryHeaps[memory.memoryHeapCount++] = {1 << 30};
}

void disguise(VkPhysicalDeviceProperties& properties) {
  if (machine().empty()) return;
  if (machine() == "bytewise") properties.limits.nonCoherentAtomSize = 1;
  properties.deviceType = machine() == "discrete" ? VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU
                                                  : VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU;
}

// ---- Memory ----

struct Allocation {
  VkMemoryPropertyFlags flags;
  VkDeviceSize size;
  std::byte* devices_copy = nullptr;
  std::byte* hosts_copy = nullptr;
};

std::mutex mutex;
auto& allocations = *new std::map<VkDeviceMemory, Allocation>;

VkResult map(VkDeviceMemory memory, VkDeviceSize offset, void** pointer) {
  const std::lock_guard lock(mutex);
  Allocation& allocation = allocations.at(memory);
  if ((allocation.flags & visible) == 0) return VK_ERROR_MEMORY_MAP_FAILED;
  if ((allocation.flags & coherent) != 0) return VK_SUCCESS;
  allocation.devices_copy = static_cast<std::byte*>(*pointer) - offset;
  if (allocation.hosts_copy == nullptr) {
    allocation.hosts_copy = static_cast<std::byte*>(
        mmap(nullptr, allocation.size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  }
  *pointer = allocation.hosts_copy + offset;
  return VK_SUCCESS;
}

VkResult sync(std::span<const VkMappedMemoryRange> ranges, bool to_device) {
  const std::lock_guard lock(mutex);
  for (const VkMappedMemoryRange& range : ranges) {
    const Allocation& allocation = allocations.at(range.memory);
    if (allocation.hosts_copy == nullptr) continue;
    const VkDeviceSize size = std::min(range.size, allocation.size - range.offset);
    std::byte* const host = allocation.hosts_copy + range.offset;
    std::byte* const device = allocation.devices_copy + range.offset;
    std::memcpy(to_device ? device : host, to_device ? host : device, size);
    Control& counts = vulkan_double_control;
    (to_device ? counts.bytes_flushed : counts.bytes_invalidated) += size;
  }
  return VK_SUCCESS;
}

void forget(VkDeviceMemory memory) {
  const std::lock_guard lock(mutex);
  const auto entry = allocations.extract(memory);
  if (entry && entry.mapped().hosts_copy != nullptr) {
    munmap(entry.mapped().hosts_copy, entry.mapped().size);
  }
}

// ---- dma-bufs ----

/// While this lives, the struct of that type in the caller's chain says opaque for dma-buf.
template <class Info, VkStructureType type, auto member>
class AsOpaque {
 public:
  explicit AsOpaque(const void* chain) {
    for (auto* link = static_cast<const VkBaseInStructure*>(chain); link; link = link->pNext) {
      auto* const info = reinterpret_cast<Info*>(const_cast<VkBaseInStructure*>(link));
      if (link->sType != type || (info->*member & dma_buf) == 0) continue;
      changed_ = info;
      before_ = *info;
      info->*member = opaque_fd;
    }
  }
  ~AsOpaque() {
    if (changed_ != nullptr) *changed_ = before_;
  }

 private:
  Info* changed_ = nullptr;
  Info before_{};
};

VkResult list_extensions(PFN_vkEnumerateDeviceExtensionProperties next, VkPhysicalDevice gpu,
                         const char* layer, std::uint32_t* count, VkExtensionProperties* list) {
  const std::uint32_t room = *count;
  const VkResult result = next(gpu, layer, count, list);
  if (layer != nullptr || machine().empty()) return result;
  if (list != nullptr && *count == room) return VK_INCOMPLETE;
  if (list != nullptr) list[*count] = {VK_EXT_EXTERNAL_MEMORY_DMA_BUF_EXTENSION_NAME, 1};
  ++*count;
  return result;
}

}  // namespace

std::vector<Hook> machine_hooks() {
  return {
      TBUF_HOOK(
          vkGetPhysicalDeviceProperties,
          (auto gpu, auto answer) { next(gpu, answer), disguise(*answer); }),
      TBUF_HOOK(
          vkGetPhysicalDeviceProperties2,
          (auto gpu, auto answer) { next(gpu, answer), disguise(answer->properties); }),
      TBUF_HOOK(
          vkGetPhysicalDeviceMemoryProperties,
          (auto gpu, auto answer) { next(gpu, answer), disguise(*answer); }),
      TBUF_HOOK(
          vkGetPhysicalDeviceMemoryProperties2,
          (auto gpu, auto answer) { next(gpu, answer), disguise(answer->memoryProperties); }),
      TBUF_HOOK(
          vkGetBufferMemoryRequirements,
          (auto device, auto buffer, auto answer) {
            next(device, buffer, answer);
            answer->memoryTypeBits = types_with(0);
          }),
      TBUF_HOOK(
          vkGetBufferMemoryRequirements2,
          (auto device, auto info, auto answer) {
            next(device, info, answer);
            answer->memoryRequirements.memoryTypeBits = types_with(0);
          }),
      TBUF_HOOK(
          vkGetMemoryHostPointerPropertiesEXT,
          (auto device, auto type, auto pointer, auto answer) {
            const VkResult result = next(device, type, pointer, answer);
            answer->memoryTypeBits = types_with(coherent);
            return result;
          }),
      TBUF_HOOK(
          vkAllocateMemory,
          (auto device, auto info, auto allocator, auto memory) {
            const AsOpaque<VkExportMemoryAllocateInfo,
                           VK_STRUCTURE_TYPE_EXPORT_MEMORY_ALLOCATE_INFO,
                           &VkExportMemoryAllocateInfo::handleTypes>
                exported(info);
            const AsOpaque<VkImportMemoryFdInfoKHR, VK_STRUCTURE_TYPE_IMPORT_MEMORY_FD_INFO_KHR,
                           &VkImportMemoryFdInfoKHR::handleType>
                imported(info);
            VkMemoryAllocateInfo real = *info;
            real.memoryTypeIndex = 0;
            const VkResult result = next(device, &real, allocator, memory);
            if (result != VK_SUCCESS) return result;
            const std::lock_guard lock(mutex);
            allocations[*memory] = {memory_types().at(info->memoryTypeIndex).propertyFlags,
                                    info->allocationSize};
            return result;
          }),
      TBUF_HOOK(
          vkFreeMemory, (auto device, auto memory,
                         auto allocator) { forget(memory), next(device, memory, allocator); }),
      TBUF_HOOK(
          vkMapMemory,
          (auto device, auto memory, auto offset, auto size, auto flags, auto pointer) {
            const VkResult result = next(device, memory, offset, size, flags, pointer);
            return result == VK_SUCCESS ? map(memory, offset, pointer) : result;
          }),
      TBUF_HOOK(
          vkFlushMappedMemoryRanges,
          (auto, auto count, auto ranges) { return sync({ranges, count}, true); }),
      TBUF_HOOK(
          vkInvalidateMappedMemoryRanges,
          (auto, auto count, auto ranges) { return sync({ranges, count}, false); }),

      TBUF_HOOK(
          vkEnumerateDeviceExtensionProperties,
          (auto... all) { return list_extensions(next, all...); }),
      TBUF_HOOK(
          vkCreateDevice,
          (auto gpu, auto info, auto... rest) {
            std::vector names(info->ppEnabledExtensionNames,
                              info->ppEnabledExtensionNames + info->enabledExtensionCount);
            std::erase(names, dma_buf_extension);
            VkDeviceCreateInfo real = *info;
            real.enabledExtensionCount = names.size();
            real.ppEnabledExtensionNames = names.data();
            return next(gpu, &real, rest...);
          }),
      TBUF_HOOK(
          vkGetPhysicalDeviceExternalBufferProperties,
          (auto gpu, auto info, auto answer) {
            VkPhysicalDeviceExternalBufferInfo real = *info;
            if (real.handleType == dma_buf) real.handleType = opaque_fd;
            next(gpu, &real, answer);
            if (real.handleType != opaque_fd || machine().empty()) return;
            answer->externalMemoryProperties.compatibleHandleTypes |= dma_buf;
          }),
      TBUF_HOOK(
          vkCreateBuffer,
          (auto device, auto info, auto... rest) {
            const AsOpaque<VkExternalMemoryBufferCreateInfo,
                           VK_STRUCTURE_TYPE_EXTERNAL_MEMORY_BUFFER_CREATE_INFO,
                           &VkExternalMemoryBufferCreateInfo::handleTypes>
                shared(info);
            return next(device, info, rest...);
          }),
      TBUF_HOOK(
          vkGetMemoryFdKHR,
          (auto device, auto info, auto descriptor) {
            VkMemoryGetFdInfoKHR real = *info;
            real.handleType = opaque_fd;
            return next(device, &real, descriptor);
          }),
      TBUF_HOOK(
          vkGetMemoryFdPropertiesKHR,
          (auto, auto, auto, auto answer) {
            answer->memoryTypeBits = types_with(0);
            return VK_SUCCESS;
          }),
  };
}

}  // namespace tbuf::vulkan_double
