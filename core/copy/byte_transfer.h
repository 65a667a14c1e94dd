// Moves contiguous bytes by the best route that the memory has. Nothing here waits for queued work.
//
// Between calls the device's side of shared memory is the truth, and the host's may be stale.
#pragma once

#include "core/memory/memory.h"

namespace tbuf::detail {

void load(const Span& from, void* to, const Lane& lane);
void store(const Span& to, const void* from, const Lane& lane);
void fill(const Span& to, std::uint8_t value, const Lane& lane);

/// The spans have the same size, and do not overlap.
void move_bytes(const Span& from, const Span& to, const Lane& lane);

/// Call after the device wrote a span, so that the host's side is as current as the lane promises.
void settle(const Span& written, const Lane& lane);

/// Whether host code can work on this memory where it lies.
bool can_expose(const Memory& memory);

/// A pointer through which host code reads or writes the span, as its flags say. The lane must be
/// drained. `conceal` ends that.
std::byte* expose(const Span& span, const Lane& lane);
void conceal(const Span& span, const Lane& lane);

/// Host memory for bytes that `device` could not use in place, counted as staged there.
MemoryRef host_temporary(DeviceState& device, const char* name, std::uint64_t size);

}  // namespace tbuf::detail
