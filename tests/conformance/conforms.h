// The conformance suite as a GoogleTest assertion:
//
//   EXPECT_TRUE(conformance::conforms(Device::open("my"), {"import"}));
#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <iostream>

#include "tools/tbuf/conformance/conformance.h"

namespace tbuf::conformance {

/// Holds if no check fails, and a check is skipped only if it is moot or its name contains one of
/// `may_skip`. Prints the reason for each skip.
inline testing::AssertionResult conforms(const Device& device,
                                         const std::vector<std::string>& may_skip = {}) {
  std::string faults;
  for (const Result& result : run(device)) {
    if (result.outcome == Outcome::passed) continue;
    const bool is_skip = result.outcome == Outcome::skipped;
    const std::string line =
        (is_skip ? "skipped " : "failed ") + result.name + ": " + result.detail + "\n";
    const auto is_named = [&](const std::string& part) {
      return result.name.find(part) != std::string::npos;
    };
    if (is_skip && (result.is_moot || std::ranges::any_of(may_skip, is_named))) {
      std::cout << line;
    } else {
      faults += line;
    }
  }
  if (faults.empty()) return testing::AssertionSuccess();
  return testing::AssertionFailure() << device.uri() << " does not conform:\n" << faults;
}

}  // namespace tbuf::conformance
