// Runs the random cases through the public API, so that any device can be held to them.
#pragma once

#include <gtest/gtest.h>

#include <string>

namespace tbuf::frame_cases {

struct Devices {
  /// The URI on which the frames lie. If it is empty, they are host memory between guard pages.
  std::string frames;
  /// The same for the output.
  std::string output;
  /// If it is not empty, every other case is queued on a stream of this device.
  std::string stream{};
};

/// Runs the cases with seeds from `first` on, and stops at the first that is wrong. 180 in a row
/// have every format, filter and fit. Memory is `shared` or `device` by turns, and some batches lie
/// apart.
testing::AssertionResult cases_hold(const Devices& devices, unsigned count, unsigned first = 0);

}  // namespace tbuf::frame_cases
