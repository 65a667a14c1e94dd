#pragma once

#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <functional>
#include <thread>

namespace tbuf {

/// Forks, and runs `in_parent` here before it runs `in_child` there. Tells whether the child's
/// expectations held. A child that hangs is ended by its alarm.
inline bool child_succeeds(
    const std::function<void()>& in_child, const std::function<void()>& in_parent = [] {}) {
  int gate[2];
  if (pipe(gate) != 0) return false;
  const pid_t child = fork();
  if (child == 0) {
    alarm(30);
    close(gate[1]);
    char nothing = 0;
    EXPECT_EQ(read(gate[0], &nothing, 1), 0);
    EXPECT_NO_THROW(in_child());
    _exit(testing::Test::HasFailure() ? 1 : 0);
  }
  in_parent();
  close(gate[0]);
  close(gate[1]);
  int status = -1;
  return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}

/// Forks again and again while two other threads repeat `work`. Each child does it once too.
inline void expect_forks_survive(const std::function<void()>& work) {
#ifdef __SANITIZE_ADDRESS__
  GTEST_SKIP() << "AddressSanitizer's allocator may be locked in a child of several threads";
#endif
  const auto repeat = [&](const std::stop_token& stop) {
    while (!stop.stop_requested()) work();
  };
  work();
  const std::jthread first(repeat);
  const std::jthread second(repeat);
  for (int round = 0; round < 40; ++round) ASSERT_TRUE(child_succeeds(work)) << "fork " << round;
}

}  // namespace tbuf
