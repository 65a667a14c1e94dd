#pragma once

#include <optional>

#include "backends/cuda/external_memory.h"
#include "backends/cuda/heaps.h"
#include "tbuf/abi/backend.h"

namespace tbuf::cuda {

/// Makes and ends a device's `tbuf_memory` records, as the slots of the same names do. Thread-safe.
class Memories {
 public:
  /// If it `mirrors`, shared memory is the GPU's with a pinned copy. Else the GPU maps the host's.
  Memories(const Context& context, DeviceHeap& heap, bool mirrors)
      : context_(context), heap_(heap), mirrors_(mirrors) {}

  void allocate(const tbuf_allocation& request, std::optional<CUstream> stream,
                tbuf_memory& memory);
  void import_memory(const tbuf_handle& handle, tbuf_memory& memory);
  /// Once its address is exported, memory is released only behind all the GPU's work.
  static void export_memory(const tbuf_memory& memory, tbuf_handle& handle);
  void release(const tbuf_memory& memory, std::optional<CUstream> stream) noexcept;

  /// Whether the device's address leads to pinned host memory.
  static bool lies_on_host(const tbuf_memory& memory);

 private:
  struct State;

  void pin(void* host, State& state, tbuf_memory& memory) const;

  const Context& context_;
  DeviceHeap& heap_;
  const bool mirrors_;
  DmaBufMappings dma_bufs_{context_};
};

}  // namespace tbuf::cuda
