#pragma once

namespace tbuf::bench {

// A program marks what to count with these system calls, which Linux does not have.
inline constexpr int start_counting = 100'000;
inline constexpr int stop_counting = 100'001;

}  // namespace tbuf::bench
