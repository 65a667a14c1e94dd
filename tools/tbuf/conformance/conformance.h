// What every backend must do, checked through the public API and from the device's side.
#pragma once

#include <tbuf/tbuf.h>

#include <chrono>
#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace tbuf::conformance {

enum class Outcome { passed, failed, skipped };

struct Result {
  std::string name;
  Outcome outcome;
  std::string detail;    ///< What went wrong, or why the device cannot be checked for it.
  bool is_moot = false;  ///< It was skipped since there was nothing to check, such as no peer.
};

struct Options {
  std::string only{};  ///< Only the checks whose names contain this are run.
  /// A second device, for the checks that need two. Without it, a backend that has streams is
  /// checked with another device that it lists.
  std::optional<Device> peer{};
  /// How long the end of a little work may take to be told, before that is a failure.
  std::chrono::milliseconds patience = std::chrono::seconds(20);
  std::function<void(const std::string& name)> on_start{};
};

/// Runs every check, and hands each result to `on_result` as it comes. It holds at most 8 MiB of
/// the device's memory at a time.
std::vector<Result> run(const Device& device,
                        const std::function<void(const Result&)>& on_result = {},
                        const Options& options = {});

}  // namespace tbuf::conformance
