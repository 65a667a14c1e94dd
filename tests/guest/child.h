// Runs checks in a process of their own.
#pragma once

#include <gtest/gtest.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <tbuf/tbuf.h>
#include <unistd.h>

#include <cstdio>
#include <functional>

namespace tbuf::phys_test {

/// Runs `checks` in a forked child, whose failures are the test's.
inline void in_child(const std::function<void()>& checks) {
  std::fflush(stdout);
  const pid_t child = fork();
  if (child == 0) {
    EXPECT_NO_THROW(checks());
    std::fflush(stdout);
    _exit(testing::Test::HasFailure() ? 1 : 0);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

inline void as_nobody(const std::function<void()>& checks) {
  devices();  // Loads the plugin.
  in_child([&] {
    ASSERT_EQ(setuid(65534), 0);
    prctl(PR_SET_DUMPABLE, 1);  // As in a process that this user started, /proc/self is its own.
    checks();
  });
}

}  // namespace tbuf::phys_test
