// What every backend must do, checked through the public API and from the device's side.
#pragma once

#include <tbuf/tbuf.h>

#include <functional>
#include <string>
#include <vector>

namespace tbuf::conformance {

enum class Outcome { passed, failed, skipped };

struct Result {
  std::string name;
  Outcome outcome;
  std::string detail;  ///< What went wrong, or why the device cannot be checked for it.
};

/// Runs every check, and hands each result to `on_result` as it comes. It holds at most 8 MiB of
/// the device's memory at a time.
std::vector<Result> run(const Device& device,
                        const std::function<void(const Result&)>& on_result = {});

}  // namespace tbuf::conformance
