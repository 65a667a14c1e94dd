#include <algorithm>
#include <condition_variable>
#include <cstdlib>
#include <iostream>
#include <mutex>
#include <thread>

#include "tools/tbuf/commands.h"
#include "tools/tbuf/conformance/conformance.h"
#include "tools/tbuf/output.h"

namespace tbuf::command {
namespace {

/// Ends the process if a check hangs, since nothing can call a thread back from inside a driver.
class Watchdog {
 public:
  explicit Watchdog(std::chrono::seconds limit) : limit_(limit) {
    if (limit.count() == 0) return;
    thread_ = std::jthread([this](const std::stop_token& stop) { watch(stop); });
  }

  void note_start(const std::string& name) {
    const std::scoped_lock lock(mutex_);
    running_ = name;
    changed_.notify_one();
  }

 private:
  void watch(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    std::string name = running_;
    while (changed_.wait_for(lock, stop, limit_, [&] { return running_ != name; })) name = running_;
    if (stop.stop_requested()) return;
    std::cerr << concat("tbuf: '", name, "' has not ended after ", limit_.count(),
                        " s; if the device is only slow, raise --time-limit\n");
    std::_Exit(1);
  }

  const std::chrono::seconds limit_;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::string running_ = "the search for a peer";
  std::jthread thread_;
};

}  // namespace

void check(const CheckFlags& flags) {
  using conformance::Outcome;
  using conformance::Result;
  const Device device = Device::open(flags.device);
  conformance::Options options{.only = flags.only};
  if (!flags.peer.empty()) options.peer = Device::open(flags.peer);
  Watchdog watchdog{std::chrono::seconds(flags.time_limit)};
  options.on_start = [&](const std::string& name) { watchdog.note_start(name); };
  // Each line is flushed, so that a backend that crashes shows how far it came.
  const auto print = [](const Result& result) {
    std::cout << (result.outcome == Outcome::passed   ? "passed   "
                  : result.outcome == Outcome::failed ? "FAILED   "
                  : result.is_moot                    ? "n/a      "
                                                      : "skipped  ")
              << result.name << (result.detail.empty() ? "" : ": ") << printable(result.detail)
              << '\n'
              << std::flush;
  };
  const std::vector<Result> results = conformance::run(device, print, options);
  if (results.empty()) {
    fail(ErrorCode::invalid_argument, "no check's name contains '", flags.only, "'");
  }
  const auto count = [&](Outcome outcome) {
    return std::ranges::count_if(results, [&](const Result& result) {
      return result.outcome == outcome && !result.is_moot;
    });
  };
  std::cout << concat(printable(device.uri()), ": ", count(Outcome::passed), " passed, ",
                      count(Outcome::failed), " failed, ", count(Outcome::skipped), " skipped\n");
  if (count(Outcome::failed) > 0) {
    fail(ErrorCode::device, device.uri(), " fails ", count(Outcome::failed), " of ", results.size(),
         " checks");
  }
}

}  // namespace tbuf::command
