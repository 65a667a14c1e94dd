#include <algorithm>
#include <iostream>

#include "tools/tbuf/commands.h"
#include "tools/tbuf/conformance/conformance.h"
#include "tools/tbuf/output.h"

namespace tbuf::command {

void check(const CheckFlags& flags) {
  using conformance::Outcome;
  using conformance::Result;
  const Device device = Device::open(flags.device);
  // Each line is flushed, so that a backend that crashes shows how far it came.
  const std::vector<Result> results = conformance::run(device, [](const Result& result) {
    std::cout << (result.outcome == Outcome::passed   ? "passed   "
                  : result.outcome == Outcome::failed ? "FAILED   "
                                                      : "skipped  ")
              << result.name << (result.detail.empty() ? "" : ": ") << printable(result.detail)
              << '\n'
              << std::flush;
  });
  const auto count = [&](Outcome outcome) {
    return std::ranges::count(results, outcome, &Result::outcome);
  };
  std::cout << concat(printable(device.uri()), ": ", count(Outcome::passed), " passed, ",
                      count(Outcome::failed), " failed, ", count(Outcome::skipped), " skipped\n");
  if (count(Outcome::failed) > 0) {
    fail(ErrorCode::device, device.uri(), " fails ", count(Outcome::failed), " of ", results.size(),
         " checks");
  }
}

}  // namespace tbuf::command
