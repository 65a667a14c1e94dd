// Random programs against a plain byte model, and how many of their faults sim reports.
// TBUF_MODEL_PROGRAMS sets how many programs; a tenth of them are mutated.
#include <gtest/gtest.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <iostream>
#include <map>

#include "backends/sim/processor.h"
#include "tests/model/program.h"

namespace tbuf::model {
namespace {

std::uint32_t program_count() {
  const char* const count = std::getenv("TBUF_MODEL_PROGRAMS");
  return count != nullptr ? std::stoul(count) : 150;
}

/// A trap ends the process, so each mutant has one of its own.
bool is_reported(const Program& mutant) {
  constexpr int hazard = 40;
  const pid_t child = fork();
  if (child == 0) {
    prctl(PR_SET_DUMPABLE, 0);
    close(STDERR_FILENO);
    std::signal(SIGABRT, [](int) { _exit(hazard); });
    std::set_terminate([] { _exit(1); });
    try {
      execute(mutant);
    } catch (const Error& error) {
      _exit(error.code() == ErrorCode::hazard ? hazard : 1);
    }
    _exit(0);
  }
  int status = 0;
  EXPECT_EQ(waitpid(child, &status, 0), child);
  const bool reported = WIFEXITED(status) && WEXITSTATUS(status) == hazard;
  EXPECT_TRUE(reported || status == 0) << "status " << status << " of\n" << to_string(mutant);
  return reported;
}

struct Mutant {
  std::string fault;
  Program program;
};

std::vector<Mutant> mutants_at(const Program& program, std::size_t index) {
  const Step& step = program.steps[index];
  if (!step.is_guard) return {};
  const std::string call = step.action == Action::sync_for_write  ? "sync_for_write"
                           : step.action == Action::sync_for_read ? "sync_for_read"
                           : step.action == Action::wait_event    ? "wait for an event"
                                                                  : "wait on the host";
  std::vector<Mutant> mutants{{call + " removed", program}};
  mutants[0].program.steps.erase(mutants[0].program.steps.begin() + index);
  if (step.from.size + step.to.size > 1) {
    Step& halved = mutants.emplace_back(call + " halved", program).program.steps[index];
    halved.from.size /= 2;
    halved.to.size /= 2;
  }
  return mutants;
}

TEST(Model, RightProgramsGiveTheModelsBytesAndNoReport) {
  for (std::uint32_t seed = 0; seed < program_count(); ++seed) {
    const Program program = generate(seed);
    const Reads right = plain_reads(program);
    ASSERT_FALSE(can_go_wrong(program, right)) << "seed " << seed << "\n" << to_string(program);
    Reads reads;
    ASSERT_NO_THROW(reads = execute(program)) << "seed " << seed << "\n" << to_string(program);
    ASSERT_TRUE(reads == right) << "seed " << seed << "\n" << to_string(program);
  }
}

TEST(Model, SimReportsEachFaultThatCanChangeAResult) {
  if (!sim::can_step) GTEST_SKIP() << "this processor checks only the first access to a page";
  struct Count {
    int harmful = 0;
    int reported = 0;
    int in_host_memory = 0;
    int beside_a_store = 0;
  };
  std::map<std::string, Count> counts;
  for (std::uint32_t seed = 0; seed < program_count() / 10; ++seed) {
    const Program program = generate(seed);
    const Reads right = plain_reads(program);
    for (std::size_t index = 0; index < program.steps.size(); ++index) {
      for (const auto& [fault, mutant] : mutants_at(program, index)) {
        if (!can_go_wrong(mutant, right)) continue;
        Count& count = counts[fault];
        ++count.harmful;
        if (is_reported(mutant)) {
          ++count.reported;
        } else if (!can_go_wrong(mutant, right, Excuse::host_memory)) {
          ++count.in_host_memory;
        } else if (!can_go_wrong(mutant, right, Excuse::beside_a_store)) {
          ++count.beside_a_store;
        } else {
          ADD_FAILURE() << "seed " << seed << ", step " << index << ": " << fault << "\n"
                        << to_string(program);
        }
      }
    }
  }
  for (const auto& [fault, count] : counts) {
    std::cout << fault << ": " << count.reported << " of " << count.harmful
              << " reported; missed: " << count.in_host_memory << " in host memory, "
              << count.beside_a_store << " beside a store\n";
  }
  EXPECT_EQ(counts.size(), 6) << "a kind of fault was never tried";
}

}  // namespace
}  // namespace tbuf::model
