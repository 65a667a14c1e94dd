// The backend's calls for any span. A backend that has the slot for regions gets a region whole,
// and any other gets as few runs as is safe.
#pragma once

#include <array>

#include "core/memory/span.h"

namespace tbuf::detail {

/// The distances between a region's runs on the host's side of a transfer.
using HostStrides = std::array<std::uint64_t, TBUF_MAX_RANK>;

/// Returns the strides at which the span's runs follow each other with no gaps.
HostStrides packed_strides(const Span& span);
/// Returns the strides that the span has in its own memory.
HostStrides own_strides(const Span& span);

/// Copies the span's runs between two places on the host.
void copy_runs(const Span& shape, std::byte* to, const HostStrides& to_strides,
               const std::byte* from, const HostStrides& from_strides);

namespace backend {

void sync(const Span& span, tbuf_direction direction, const ExecutionContext& context);

/// Call this before the host overwrites a span of shared memory, and `sync` afterwards.
void prepare_write(const Span& span);

// These reach the device's side.
void read(const Span& from, std::byte* to, const HostStrides& strides,
          const ExecutionContext& context);
void write(const Span& to, const std::byte* from, const HostStrides& strides,
           const ExecutionContext& context);

/// Copies between two spans of one shape on the device. Returns false if the backend cannot.
bool copy(const Span& from, const Span& to, const ExecutionContext& context);

/// Returns a pointer to the device's side of a simulated device.
std::byte* map(const Span& span);

/// Closes the host's access to a span of shared memory, with no sync.
void finish_read(const Span& span);

}  // namespace backend
}  // namespace tbuf::detail
