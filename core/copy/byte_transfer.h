// Moves contiguous bytes by the best route that the memory has. Nothing here waits for queued work.
//
// Between calls the device's side of shared memory is the truth, and the host's may be stale.
#pragma once

#include "core/memory/memory.h"

namespace tbuf::detail {

void load(const Span& from, void* to, const ExecutionContext& context);
void store(const Span& to, const void* from, const ExecutionContext& context);
void fill(const Span& to, std::uint8_t value, const ExecutionContext& context);

/// The spans have the same size, and do not overlap.
void move_bytes(const Span& from, const Span& to, const ExecutionContext& context);

/// Call after the device wrote a span, so that the host's side is as current as the context
/// promises.
void refresh_host_copy(const Span& written, const ExecutionContext& context);

/// Whether host code can work on this memory where it lies.
bool allows_host_access(const Memory& memory);

/// A pointer through which host code reads or writes the span, as its flags say. The context must
/// be drained. `end_host_access` ends that.
std::byte* begin_host_access(const Span& span, const ExecutionContext& context);
void end_host_access(const Span& span, const ExecutionContext& context);

/// Host memory for bytes that `device` could not use in place, counted as staged there.
MemoryRef host_temporary(DeviceState& device, const char* name, std::uint64_t size);

}  // namespace tbuf::detail
