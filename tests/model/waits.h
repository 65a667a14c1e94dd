// The ways in which a program waits. Each throws if the wait seems never to end.
#pragma once

#include <tbuf/tbuf.h>

#include <cstdint>
#include <future>

namespace tbuf::model {

/// Waits for all that the stream holds, in the way that `choice` picks.
void wait_on_host(const Stream& stream, std::uint32_t choice);

/// Waits for a callback with no call of the library, and throws what the callback threw.
void await_callback(std::future<void> callback);

/// Lets the work that sim holds back run, without waiting for it.
void end_delay(const Event& event);

}  // namespace tbuf::model
