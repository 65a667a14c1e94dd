// Moves the bytes of spans in the best way that their memory has. Nothing here waits for queued
// work. Between calls the device's side of shared memory is the truth, and the host's may be stale.
#pragma once

#include "core/copy/backend_calls.h"

namespace tbuf::detail {

// On the host's side, a region's runs lie at `strides`.
void load(const Span& from, std::byte* to, const HostStrides& strides,
          const ExecutionContext& context);
void store(const Span& to, const std::byte* from, const HostStrides& strides,
           const ExecutionContext& context);

/// The span is one run.
void fill(const Span& to, std::uint8_t value, const ExecutionContext& context);

/// The spans differ at most in their strides, and do not overlap.
void move_bytes(const Span& from, const Span& to, const ExecutionContext& context);

/// Call this after the device wrote a span. It makes the host's side as current as the context
/// promises.
void refresh_host_copy(const Span& written, const ExecutionContext& context);

/// Whether host code can work on this memory where it lies.
bool allows_host_access(const Memory& memory);

/// Lets host code read or write a span in place, as its flags say. The backend sees the access
/// closed once, also if it is never committed. The span's memory and name must outlive it.
class HostAccess {
 public:
  /// The context must be drained.
  HostAccess(Span span, const ExecutionContext& context);
  HostAccess(HostAccess&& other) noexcept;
  ~HostAccess();

  std::byte* data() const { return data_; }

  /// Ends the access, and hands what was written to the device.
  void commit();

 private:
  Span span_;
  std::byte* data_;
  bool device_side_;
  bool is_open_ = false;
};

/// Returns host memory for bytes that `device` could not use in place, and counts them as staged.
MemoryRef host_temporary(DeviceState& device, const char* name, std::uint64_t size);

}  // namespace tbuf::detail
