#pragma once

#include <memory>

#include "backends/vulkan/launcher.h"
#include "backends/vulkan/lifetime.h"
#include "backends/vulkan/loader.h"
#include "backends/vulkan/transfers.h"

namespace tbuf::vulkan {

/// One VkDevice and its queue. The devices that are open on it, with different options, share it.
class Context {
 public:
  static std::shared_ptr<Context> open(std::uint32_t ordinal);
  static std::shared_ptr<Context> adopt(const tbuf_vulkan_device* foreign);

  /// Throws if the driver may no longer be called.
  void require_driver() const;
  bool has_driver() const { return !lifetime_.is_over(); }

  const tbuf_vulkan_stream& native_stream() const { return stream_; }

 private:
  struct NativeStream : tbuf_vulkan_stream {
    Context* context;
  };

  Context(std::unique_ptr<OwnDevice> own, const tbuf_vulkan_device& handles);
  ~Context() { queue.stop("it is closed"); }

  template <class Make>
  static std::shared_ptr<Context> find_or_make(std::uint64_t key, Make make);
  NativeStream make_native_stream();

  const std::unique_ptr<OwnDevice> own_;  // It is null if the device is adopted.

 public:
  const Api api;
  Heap heap{api};
  Queue queue{api};
  Transfers transfers{api, heap, queue};
  Launcher launcher{api, heap, queue};

 private:
  const NativeStream stream_ = make_native_stream();
  const DriverLifetime lifetime_{[this] { queue.stop("the program is ending"); }};
};

}  // namespace tbuf::vulkan
