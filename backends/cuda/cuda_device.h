#pragma once

#include <array>
#include <mutex>
#include <set>
#include <string>

#include "backends/cuda/heaps.h"
#include "backends/cuda/host_transfers.h"
#include "backends/cuda/loaded_kernels.h"
#include "backends/cuda/memories.h"
#include "backends/cuda/stream_holds.h"
#include "backends/cuda/streams.h"
#include "tbuf/abi/backend_adapter.h"

namespace tbuf::cuda {

/// The backend's table, as backend_adapter.h describes it. Each `stream` is a StreamState or null.
class CudaDevice {
 public:
  static constexpr const char* name = "cuda";
  static constexpr std::array options{"cache", "mirror"};
  static constexpr std::uint32_t flags = TBUF_BACKEND_AUTO;

  static void list_devices(const plugin::DeviceList& list);
  CudaDevice(const plugin::Uri& uri, tbuf_device_info& info);

  void allocate(const tbuf_allocation& request, tbuf_memory& memory);
  void release(const tbuf_memory& memory, void* stream);
  void import_memory(const tbuf_handle& handle, tbuf_memory& memory);
  void export_memory(const tbuf_memory& memory, tbuf_handle& handle);

  void sync(const tbuf_span& span, tbuf_direction direction, void* stream);
  void read(const tbuf_span& from, void* to, void* stream);
  void write(const tbuf_span& to, const void* from, void* stream);
  void copy(const tbuf_span& to, const tbuf_span& from, void* stream);
  void fill(const tbuf_span& to, std::uint8_t value, void* stream);
  void convert(const tbuf_conversion& step, const tbuf_span& to, const tbuf_span& from,
               void* stream);
  bool preprocess(const tbuf_preprocessing& work, void* stream);

  void sync_region(const tbuf_span& span, tbuf_direction direction, void* stream);
  void read_region(const tbuf_span& from, void* to, const std::uint64_t* host_strides,
                   void* stream);
  void write_region(const tbuf_span& to, const void* from, const std::uint64_t* host_strides,
                    void* stream);
  void copy_region(const tbuf_span& to, const tbuf_span& from, void* stream);

  void* open_stream(const std::uint64_t* adopted, std::uint64_t& native);
  void close_stream(void* stream);
  void synchronize_stream(void* stream);
  void* record_event(void* stream);
  void wait_event(void* stream, void* event);
  bool query_event(void* event);
  void release_event(void* event);
  void* hold_stream(void* stream);
  void release_hold(void* hold);

 private:
  template <class Work>
  void run(void* stream, Work work);
  template <class Work>
  void run_with_tables(void* stream, Work work);
  void open_to(const Context& peer);

  Context context_;
  const std::string selector_;
  const std::string description_;
  const std::uint64_t cache_size_;
  const LoadedKernels& kernels_;
  DeviceHeap device_heap_;
  Memories memories_;
  Recycler recycler_;
  HostTransfers transfers_;
  StreamHolds holds_;
  std::mutex peers_mutex_;
  std::set<std::uint32_t> peers_;  // The GPUs that were offered this device's memory.
};

}  // namespace tbuf::cuda
