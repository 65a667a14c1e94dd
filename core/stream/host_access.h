// How a call with no stream takes its place behind the queued work on its bytes.
#pragma once

#include "core/memory/placement.h"
#include "core/stream/observer.h"
#include "core/stream/scheduler.h"

namespace tbuf::detail {

/// Whether a blocking call may go ahead with no look at its bytes. This takes no lock.
inline bool nothing_to_await() {
  return Scheduler::is_idle() && Observer::current.load(std::memory_order_relaxed) == nullptr;
}

/// Waits for the work that conflicts with the footprint. Throws if a wait fails, if the footprint
/// reads bytes that failed work was to write, or if an observer now finds a fault.
void await(const Footprint& footprint);

/// Waits for that work, and leaves its errors for others to report.
void await_quietly(const Footprint& footprint) noexcept;

/// Awaits a range of a tensor. `intent` is TBUF_SPAN_*.
inline void await(const Placement& tensor, std::uint64_t offset, std::uint64_t size,
                  std::uint32_t intent) {
  if (nothing_to_await()) return;
  tensor.for_each_span(offset, size, intent, [](const Span& span) { await(Footprint(span)); });
}

inline void await(const Placement& tensor, std::uint32_t intent) {
  await(tensor, 0, tensor.geometry().data_size, intent);
}

/// Call this when the program has let go of memory that queued work still uses. The memory is then
/// released as soon as that work ends.
void release_when_unused(Memory& memory) noexcept;

}  // namespace tbuf::detail
