#pragma once

#include <array>
#include <memory>
#include <string>

#include "backends/vulkan/block.h"
#include "backends/vulkan/context.h"
#include "tbuf/abi/backend_adapter.h"
#include "tbuf/abi/conversion.h"
#include "tbuf/abi/preprocessing.h"

namespace tbuf::vulkan {

/// The backend `vulkan`. Its public members are the slots of <tbuf/abi/backend.h>.
class VulkanDevice {
 public:
  static constexpr const char* name = "vulkan";
  static constexpr std::array options{"export"};
  static constexpr std::uint32_t flags = TBUF_BACKEND_AUTO | TBUF_BACKEND_ADOPTS;

  static void list_devices(const plugin::DeviceList& list);
  VulkanDevice(const plugin::Uri& uri, tbuf_device_info& info);

  void allocate(const tbuf_allocation& request, tbuf_memory& memory);
  void release(const tbuf_memory& memory, void* stream);
  void import_memory(const tbuf_handle& handle, tbuf_memory& memory);
  void export_memory(const tbuf_memory& memory, tbuf_handle& handle);

  void sync(const tbuf_span& span, tbuf_direction direction, void* stream);
  void read(const tbuf_span& from, void* to, void* stream);
  void write(const tbuf_span& to, const void* from, void* stream);
  bool copy(const tbuf_span& to, const tbuf_span& from, void* stream);
  void fill(const tbuf_span& to, std::uint8_t value, void* stream);
  bool convert(const tbuf_conversion& step, const tbuf_span& to, const tbuf_span& from,
               void* stream);
  bool preprocess(const tbuf_preprocessing& work, void* stream);

  bool sync_region(const tbuf_span& span, tbuf_direction direction, void* stream);
  void read_region(const tbuf_span& from, void* to, const std::uint64_t* host_strides,
                   void* stream);
  void write_region(const tbuf_span& to, const void* from, const std::uint64_t* host_strides,
                    void* stream);
  bool copy_region(const tbuf_span& to, const tbuf_span& from, void* stream);

  void* open_stream(const std::uint64_t* adopted, std::uint64_t& native);
  void close_stream(void* /*stream*/) {}
  void synchronize_stream(void* stream);
  void* record_event(void* stream);
  void wait_event(void* stream, void* event);
  bool query_event(void* event);
  void release_event(void* event);

 private:
  /// Every use of the driver goes through this.
  Context& context() const {
    context_->require_driver();
    return *context_;
  }

  Block make_block(const tbuf_allocation& request) const;
  bool owns(const tbuf_span& span) const;
  template <class Work>
  void run(void* stream, Work work) const;

  const bool exports_;
  std::shared_ptr<Context> context_;
  std::string selector_;
  std::string description_;
};

}  // namespace tbuf::vulkan
