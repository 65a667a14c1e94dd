#include "benchmarks/race.h"

#include <benchmark/benchmark.h>

#include <chrono>
#include <cmath>
#include <cstdlib>
#include <fstream>
#include <map>
#include <stdexcept>
#include <thread>

namespace tbuf::bench {
namespace {

using Clock = std::chrono::steady_clock;
using Nanoseconds = std::chrono::duration<double, std::nano>;

bool any_failed = false;

/// A turn has several runs, so that the later ones find the caches as this contender leaves them.
double best_of_turn(const Contender& contender) {
  constexpr auto least_time = std::chrono::milliseconds(1);
  constexpr int least_runs = 3;
  const Clock::time_point end = Clock::now() + least_time;
  double best = INFINITY;
  for (int run = 1;; ++run) {
    best = std::min(best, run_once(contender));
    const Clock::time_point now = Clock::now();
    // What takes this long has no use for the caches.
    if ((run >= least_runs && now >= end) || now >= end + 50 * least_time) return best;
  }
}

void race(benchmark::State& state, const std::vector<Contender>& contenders) {
  std::vector<double> best(contenders.size(), INFINITY);
  while (state.KeepRunning()) {
    for (std::size_t i = 0; i < contenders.size(); ++i) {
      best[i] = std::min(best[i], best_of_turn(contenders[i]));
    }
  }
  std::string names;
  for (std::size_t i = 0; i < contenders.size(); ++i) {
    state.counters[contenders[i].name] = best[i];
    names += (i == 0 ? "" : ",") + contenders[i].name;
  }
  state.SetLabel(names);
}

/// A virtual machine's name for it may say little, so the family and the model go with it.
std::string describe_processor() {
  std::map<std::string, std::string> facts;
  std::ifstream file("/proc/cpuinfo");
  for (std::string key, value; std::getline(file, key, ':') && std::getline(file, value);) {
    facts.emplace(key.substr(0, key.find('\t')), value);
  }
  if (!facts.contains("model name")) return "a processor that gives no name";
  return facts["model name"].substr(1) + " (family" + facts["cpu family"] + ", model" +
         facts["model"] + ")";
}

}  // namespace

double run_once(const Contender& contender) {
  if (contender.before) contender.before();
  const Clock::time_point start = Clock::now();
  contender.run();
  const Nanoseconds time = Clock::now() - start;
  if (contender.after) contender.after();
  return time.count() / contender.calls;
}

void require(bool holds, const std::string& what) {
  if (!holds) throw std::runtime_error("it is not so that " + what);
}

void add_fact(const std::string& name, const std::string& value) {
  benchmark::AddCustomContext(name, value);
}

void add_race(const std::string& name, std::function<std::vector<Contender>()> prepare) {
  const auto body = [prepare = std::move(prepare)](benchmark::State& state) {
    try {
      race(state, prepare());
    } catch (const std::exception& error) {
      any_failed = true;
      state.SkipWithError(error.what());
    }
  };
  // Few, because repetitions that are spread over the whole run escape noise better.
  constexpr int turns = 2;
  benchmark::RegisterBenchmark(name.c_str(), body)
      ->Iterations(turns)
      ->Unit(benchmark::kMillisecond);
}

}  // namespace tbuf::bench

int main(int argc, char** argv) {
  setenv("TBUF_THREADS", "1", /*replace=*/0);
  // Until a process has had a second thread, libc and libstdc++ leave out their atomic operations.
  std::thread([] {}).join();
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 2;
  tbuf::bench::add_fact("processor", tbuf::bench::describe_processor());
  tbuf::bench::add_races();
  benchmark::RunSpecifiedBenchmarks();
  benchmark::Shutdown();
  return tbuf::bench::any_failed ? 1 : 0;
}
