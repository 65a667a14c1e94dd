// Times several ways to do one piece of work against each other.
#pragma once

#include <functional>
#include <string>
#include <vector>

namespace tbuf::bench {

struct Contender {
  std::string name;
  /// Does the work `calls` times. Each run is timed on its own.
  std::function<void()> run;
  int calls = 1;
  /// If set, these come before and after each run, and are not timed.
  std::function<void()> before{};
  std::function<void()> after{};
};

/// Calls `call` with 0, 1, 2 and so on.
template <class Call>
Contender repeating(std::string name, int calls, Call call) {
  return {std::move(name),
          [calls, call = std::move(call)] {
            for (int i = 0; i < calls; ++i) call(i);
          },
          calls};
}

/// Registers a benchmark in which the contenders take turns, so that all meet the same noise. It
/// reports a counter for each: its best time for one call, in nanoseconds. Its label lists them.
///
/// `prepare` makes the contenders, which own their data, and throws if one gives a wrong result.
void add_race(const std::string& name, std::function<std::vector<Contender>()> prepare);

/// Returns the nanoseconds that one call took.
double run_once(const Contender& contender);

/// Fails the race unless what it expects of a result holds.
void require(bool holds, const std::string& what);

/// Adds a fact about the run to its results.
void add_fact(const std::string& name, const std::string& value);

/// Each benchmark program defines this, and `main` calls it.
void add_races();

void add_busy_races();
void add_growth_races();
void add_call_races();
void add_run_races();
void add_sanitizer_races();

}  // namespace tbuf::bench
