#include "backends/vulkan/context.h"

#include <map>
#include <mutex>

#include "backends/posix/fork_safe_mutex.h"

namespace tbuf::vulkan {
namespace {

/// The key is an ordinal, or the address of an adopted VkDevice.
struct OpenContexts {
  posix::ForkSafeMutex mutex;
  std::map<std::uint64_t, std::weak_ptr<Context>> by_key;
};

OpenContexts& open_contexts() {
  static auto& never_destroyed = *new OpenContexts;
  return never_destroyed;
}

void check_adoption(const tbuf_vulkan_device* foreign) {
  const auto require = [](bool holds, const char* what) {
    if (!holds) plugin::fail(ErrorCode::invalid_argument, "adopting a Vulkan device needs ", what);
  };
  require(foreign != nullptr && foreign->struct_size >= sizeof *foreign, "a tbuf_vulkan_device");
  require(foreign->get_instance_proc_addr != nullptr, "its get_instance_proc_addr");
  require(foreign->instance != VK_NULL_HANDLE, "its instance");
  require(foreign->physical_device != VK_NULL_HANDLE, "its physical_device");
  require(foreign->device != VK_NULL_HANDLE, "its device");
  require(foreign->queue != VK_NULL_HANDLE, "its queue");
  require((foreign->lock_queue == nullptr) == (foreign->unlock_queue == nullptr),
          "both lock_queue and unlock_queue, or neither");
  const auto families = InstanceApi(foreign->get_instance_proc_addr, foreign->instance)
                            .queue_families(foreign->physical_device);
  require(foreign->queue_family < families.size() &&
              (families[foreign->queue_family].queueFlags & VK_QUEUE_COMPUTE_BIT) != 0,
          "a queue_family that has VK_QUEUE_COMPUTE_BIT");
}

}  // namespace

Context::Context(std::unique_ptr<OwnDevice> own, const tbuf_vulkan_device& handles)
    : own_(std::move(own)), api(handles) {}

/// The core opens one device of a backend at a time, so `make` needs no lock.
template <class Make>
std::shared_ptr<Context> Context::find_or_make(std::uint64_t key, Make make) {
  auto& [mutex, by_key] = open_contexts();
  std::shared_ptr<Context> known;
  {
    const std::lock_guard lock(mutex);
    std::erase_if(by_key, [](const auto& entry) { return entry.second.expired(); });
    known = by_key[key].lock();
  }
  if (known && known->has_driver() && !known->queue.is_lost()) return known;
  const std::shared_ptr<Context> made(make(), [](Context* context) {
    if (context->has_driver()) delete context;
  });
  const std::lock_guard lock(mutex);
  by_key[key] = made;
  return made;
}

std::shared_ptr<Context> Context::open(std::uint32_t ordinal) {
  return find_or_make(ordinal, [&] {
    auto own = std::make_unique<OwnDevice>(ordinal);
    const tbuf_vulkan_device handles = own->handles();
    return new Context(std::move(own), handles);
  });
}

std::shared_ptr<Context> Context::adopt(const tbuf_vulkan_device* foreign) {
  check_adoption(foreign);
  std::shared_ptr<Context> context = find_or_make(reinterpret_cast<std::uintptr_t>(foreign->device),
                                                  [&] { return new Context(nullptr, *foreign); });
  if (context->api.queue != foreign->queue || context->api.queue_lock != foreign->queue_lock) {
    plugin::fail(ErrorCode::invalid_argument,
                 "that VkDevice is adopted already, with another queue or another lock");
  }
  return context;
}

void Context::require_driver() const {
  if (has_driver()) return;
  plugin::fail(ErrorCode::unavailable, "a Vulkan device does not outlast fork() or exit(); ",
               "let go of it, and open it again");
}

Context::NativeStream Context::make_native_stream() {
  static constexpr auto owner = [](const tbuf_vulkan_stream* stream) -> Context& {
    Context& context = *static_cast<const NativeStream*>(stream)->context;
    context.require_driver();
    return context;
  };
  const auto record = [](const tbuf_vulkan_stream* stream, void (*body)(VkCommandBuffer, void*),
                         void* argument, tbuf_error* error) {
    return plugin::guard(error, [&] {
      Context& context = owner(stream);
      body(context.queue.record({context.heap.anything()}).commands(), argument);
      context.queue.mark();
    });
  };
  const auto submit = [](const tbuf_vulkan_stream* stream, const VkSubmitInfo* batch, VkFence fence,
                         tbuf_error* error) {
    return plugin::guard(error, [&] {
      Context& context = owner(stream);
      context.queue.submit(*batch, fence, context.heap.anything());
    });
  };
  return {{sizeof(tbuf_vulkan_stream), record, submit}, this};
}

}  // namespace tbuf::vulkan
