#pragma once

#include <gtest/gtest.h>

#include "tools/tbuf/conformance/conformance.h"

namespace tbuf::conformance {

/// Holds if the check of that name fails 20 times of 20, each on a device that `open` gives anew.
inline testing::AssertionResult is_always_caught(const std::function<Device()>& open,
                                                 const std::string& check, Options options = {}) {
  options.only = check;
  for (int round = 0; round < 20; ++round) {
    const std::vector<Result> results = run(open(), {}, options);
    if (results.empty() || results[0].name != check) {
      return testing::AssertionFailure() << "there is no check '" << check << "'";
    }
    if (results[0].outcome != Outcome::failed) {
      return testing::AssertionFailure() << "'" << check << "' missed it in round " << round;
    }
  }
  return testing::AssertionSuccess();
}

}  // namespace tbuf::conformance
