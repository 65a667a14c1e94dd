// All queued work of the process, by the bytes that it uses: two buffers may name the same bytes,
// so this cannot live in a buffer. Work leaves once it is complete and any error was reported.
#pragma once

#include <functional>

#include "core/stream/work.h"

namespace tbuf::detail::timeline {

/// Nothing is queued, so nothing need be awaited. Takes no lock.
bool is_idle();

/// No work conflicts with the span.
bool is_clear(const Span& span);

/// Starts tracking, unless a sanitizer refuses the work. If it reads what failed work was to write,
/// it takes that error.
void admit(const WorkRef& work);

/// Call after some work has failed. The work behind it that reads its result takes its error.
void spread_failures() noexcept;

/// Forgets work that was admitted and never ran.
void withdraw(Work& work) noexcept;

/// The work is complete, though the host may not know. Lets go of its memory if it can.
void complete(Work& work) noexcept;

/// Does that for all finished work on vendors' streams, which tell no one.
void collect() noexcept;

/// The host knows that `work`, and so all that it follows, is complete.
void observe(const Work& work) noexcept;

/// Stops tracking the observed work that failed and `matches`, and returns the first one's error.
/// Other work that has that very error goes too, since it is now reported.
std::exception_ptr take_error(const std::function<bool(const Work&)>& matches) noexcept;

/// The same for a caller who cannot throw: the next use of the work's result does.
std::exception_ptr defer_errors(const std::function<bool(const Work&)>& matches) noexcept;

/// Waits for the work that conflicts with the span's intent. Throws if the wait fails, if that
/// work was to produce bytes that the span reads and failed, or if a sanitizer now finds a fault.
void await(const Span& span);

/// The same, leaving errors for others to report.
void await_quietly(const Span& span) noexcept;

/// The work of other queues that conflicts with these uses.
std::vector<WorkRef> dependencies(const std::vector<Use>& uses, std::uint64_t queue);

/// Drops the queues that have no work here, so that a clock does not grow for ever.
void prune(Clock& clock);

}  // namespace tbuf::detail::timeline
