// Takes one sync, wait or transfer at a time from random programs, and counts the faults that sim
// reports.
#include <gtest/gtest.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <iostream>
#include <map>
#include <set>

#include "backends/sim/processor.h"
#include "tests/model/executor.h"
#include "tests/model/generator.h"
#include "tests/model/loop.h"
#include "tests/model/reference.h"
#include "tests/model/seeds.h"

namespace tbuf::model {
namespace {

/// A trap ends the process, so each mutant has one of its own.
template <class Mutant>
bool is_reported(const Mutant& mutant) {
  constexpr int hazard = 40;
  const pid_t child = fork();
  if (child == 0) {
    prctl(PR_SET_DUMPABLE, 0);
    close(STDERR_FILENO);
    std::signal(SIGABRT, [](int) { _exit(hazard); });
    std::set_terminate([] { _exit(1); });
    Machine machine;
    try {
      execute(mutant, machine);
    } catch (const Error& error) {
      _exit(error.code() == ErrorCode::hazard ? hazard : 1);
    } catch (...) {
      _exit(1);
    }
    _exit(0);
  }
  int status = 0;
  EXPECT_EQ(waitpid(child, &status, 0), child);
  const bool reported = WIFEXITED(status) && WEXITSTATUS(status) == hazard;
  EXPECT_TRUE(reported || status == 0) << "status " << status << " of\n" << to_string(mutant);
  return reported;
}

/// The faulty steps that may stand in for a guard, by the name of the fault.
std::map<std::string, Step> faults_of(const Step& guard) {
  const std::string call = guard.action == Action::sync_for_write  ? "sync_for_write"
                           : guard.action == Action::sync_for_read ? "sync_for_read"
                           : guard.action == Action::wait_event    ? "wait for an event"
                                                                   : "wait on the host";
  std::map<std::string, Step> faults{{call + " removed", {Action::nothing}}};
  Step halved = guard;
  Operand& synced = guard.to.empty() ? halved.from : halved.to;
  if (synced.size > 1) {
    synced = Operand::synced_part(synced.view, synced.offset, synced.size / 2);
    faults.emplace(call + " halved", halved);
  }
  return faults;
}

struct Count {
  bool add(bool is_reported) {
    ++harmful;
    reported += is_reported ? 1 : 0;
    return is_reported;
  }

  int harmful = 0;
  int reported = 0;
};

std::ostream& operator<<(std::ostream& out, const Count& count) {
  return out << count.reported << " of " << count.harmful << " reported";
}

struct Tally {
  /// Counts a harmful mutant. Returns false if sim misses it with no excuse.
  bool add(const Program& mutant, const Reads& right) {
    const bool reported = is_reported(mutant);
    if (!can_go_wrong(mutant, right, Excuse::others_memory)) {
      in_others_memory.add(reported);
      return true;
    }
    if (in_sims_memory.add(reported)) return true;
    for (auto& [excuse, count] : missed) {
      if (can_go_wrong(mutant, right, excuse)) continue;
      ++count;
      return true;
    }
    return false;
  }

  Count in_sims_memory;
  Count in_others_memory;
  std::map<Excuse, int> missed{{Excuse::beside_a_store, 0}, {Excuse::after_a_callback, 0}};
};

TEST(Mutation, SimReportsEachFaultThatCanChangeAResult) {
  if (!sim::can_step) GTEST_SKIP() << "this processor checks only the first access to a page";
  std::map<std::string, Tally> tallies;
  for (const std::uint32_t seed : seeds(20)) {
    const Program program = generate(seed);
    const Reads right = plain_reads(program);
    Program mutant = program;
    for (std::size_t index = 0; index < program.steps.size(); ++index) {
      if (!program.steps[index].is_guard) continue;
      for (const auto& [fault, faulty_step] : faults_of(program.steps[index])) {
        mutant.steps[index] = faulty_step;
        if (!can_go_wrong(mutant, right)) continue;
        EXPECT_TRUE(tallies[fault].add(mutant, right))
            << "seed " << seed << ", step " << index << ": " << fault << "\n"
            << to_string(program);
      }
      mutant.steps[index] = program.steps[index];
    }
  }
  for (auto& [fault, tally] : tallies) {
    std::cout << fault << ": " << tally.in_sims_memory << "; missed "
              << tally.missed[Excuse::beside_a_store] << " beside a store and "
              << tally.missed[Excuse::after_a_callback] << " after a callback; in others' memory "
              << tally.in_others_memory << "\n";
    EXPECT_GT(tally.in_sims_memory.reported, 0) << fault;
  }
  EXPECT_EQ(tallies.size(), 6) << "a kind of fault was never tried";
}

/// What a loop may lack.
const std::map<LoopStep::Call, std::string> loop_guards{
    {LoopStep::Call::upload, "upload"},
    {LoopStep::Call::download, "download"},
    {LoopStep::Call::wait_event, "wait for an event"},
    {LoopStep::Call::wait_on_host, "wait on the host"}};

TEST(Mutation, SimReportsEachLineThatALoopLacks) {
  std::map<std::string, Count> counts;
  for (const std::uint32_t seed : seeds(20)) {
    const Loop loop = generate_loop(seed);
    std::set<int> tried;
    for (const LoopStep& step : loop.steps) {
      if (!loop_guards.contains(step.call) || !tried.insert(step.line).second) continue;
      Loop mutant = loop;
      std::erase_if(mutant.steps, [&](const LoopStep& other) { return other.line == step.line; });
      if (!can_go_wrong(mutant)) continue;
      EXPECT_TRUE(counts[loop_guards.at(step.call)].add(is_reported(mutant)))
          << "seed " << seed << ", line " << step.line << "\n"
          << to_string(loop);
    }
  }
  for (const auto& [fault, count] : counts) std::cout << fault << " removed: " << count << "\n";
  EXPECT_EQ(counts.size(), loop_guards.size()) << "a kind of fault was never tried";
}

// A right loop may run on the last upload, or read the last download, so some of these must pass.
TEST(Mutation, SimReportsSomeTransfersThatALoopSkipsOnce) {
  std::map<std::string, Count> counts;
  for (const std::uint32_t seed : seeds(10)) {
    const Loop loop = generate_loop(seed);
    for (std::ptrdiff_t index = 0; index < std::ssize(loop.steps); ++index) {
      const LoopStep::Call call = loop.steps[index].call;
      if (call != LoopStep::Call::upload && call != LoopStep::Call::download) continue;
      Loop mutant = loop;
      mutant.steps.erase(mutant.steps.begin() + index);
      if (can_go_wrong(mutant)) counts[loop_guards.at(call)].add(is_reported(mutant));
    }
  }
  for (const auto& [fault, count] : counts)
    std::cout << fault << " skipped once: " << count << "\n";
  EXPECT_GT(counts["upload"].reported, 0);
  EXPECT_GT(counts["download"].reported, 0);
}

}  // namespace
}  // namespace tbuf::model
