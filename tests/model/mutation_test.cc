// Takes one sync or wait at a time from random programs, and counts the faults that sim reports.
#include <gtest/gtest.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <iostream>
#include <map>

#include "backends/sim/processor.h"
#include "tests/model/executor.h"
#include "tests/model/generator.h"
#include "tests/model/reference.h"
#include "tests/model/seeds.h"

namespace tbuf::model {
namespace {

/// A trap ends the process, so each mutant has one of its own.
bool is_reported(const Program& mutant) {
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

struct Tally {
  /// Counts a harmful mutant. Returns false if sim misses it with no excuse.
  bool add(const Program& mutant, const Reads& right) {
    ++harmful;
    if (is_reported(mutant)) {
      ++reported;
      return true;
    }
    for (auto& [excuse, count] : missed) {
      if (can_go_wrong(mutant, right, excuse)) continue;
      ++count;
      return true;
    }
    return false;
  }

  int harmful = 0;
  int reported = 0;
  std::map<Excuse, int> missed{
      {Excuse::unguarded_memory, 0}, {Excuse::beside_a_store, 0}, {Excuse::after_a_callback, 0}};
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
    std::cout << fault << ": " << tally.reported << " of " << tally.harmful
              << " reported; missed: " << tally.missed[Excuse::unguarded_memory]
              << " in unguarded memory, " << tally.missed[Excuse::beside_a_store]
              << " beside a store, " << tally.missed[Excuse::after_a_callback]
              << " after a callback\n";
    EXPECT_GT(tally.reported, 0) << fault;
  }
  EXPECT_EQ(tallies.size(), 6) << "a kind of fault was never tried";
}

}  // namespace
}  // namespace tbuf::model
