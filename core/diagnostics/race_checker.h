// The checks that a sanitizing device asks of the core, which alone sees all streams.
#pragma once

#include "core/stream/work.h"

namespace tbuf::detail::hazards {

/// Whether two spans share a byte that either writes.
bool conflict(const Span& a, const Span& b);

/// Throws if `work` conflicts with `earlier`, which nothing orders it after.
void refuse_race(const Work& work, const Work& earlier);

/// Tells each sanitizer that the work uses its memory from now on. All of them, or none.
void begin_uses(const Work& work);

/// Returns the first fault that they found meanwhile.
std::exception_ptr end_uses(const Work& work) noexcept;

/// Notes the contents of plain host memory that the work reads and no queued work writes.
void watch_host_memory(Work& work, const std::vector<WorkRef>& queued);

/// Throws if that memory has changed.
void check_host_memory(const Work& work);

}  // namespace tbuf::detail::hazards
