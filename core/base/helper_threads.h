// The threads that share a large copy.
#pragma once

namespace tbuf::convert {

/// TBUF_THREADS, or a default that suits this process. Throws `invalid_argument` if it is no count.
int configured_threads();

/// Calls `work(context)` on the caller's thread, and on as many others as are free, up to `threads`
/// in all. It returns when every call has. The threads start at first need, start again in a forked
/// child, and never hold up the process's exit.
void run_together(int threads, void (*work)(void*) noexcept, void* context);

}  // namespace tbuf::convert
