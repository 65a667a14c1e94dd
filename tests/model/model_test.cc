// Random programs that keep the documented rules must read what a plain array gives.
#include <gtest/gtest.h>

#include <algorithm>
#include <future>
#include <map>

#include "tests/model/executor.h"
#include "tests/model/generator.h"
#include "tests/model/loop.h"
#include "tests/model/reference.h"
#include "tests/model/seeds.h"

namespace tbuf::model {
namespace {

constexpr std::uint32_t program_count = 150;

testing::AssertionResult matches_model(std::uint32_t seed, Machine& machine,
                                       std::size_t thread_count) {
  const Program program = generate(seed);
  const auto failure = [&](const std::string& problem) {
    return testing::AssertionFailure() << "seed " << seed << ": " << problem << "\n"
                                       << to_string(program);
  };
  try {
    const Reads reads = execute(program, machine, thread_count);
    const Reads right = plain_reads(program);
    const auto [read, wanted] = std::ranges::mismatch(reads, right);
    if (read == reads.end()) return testing::AssertionSuccess();
    const auto byte = std::ranges::mismatch(*read, *wanted).in1 - read->begin();
    return failure("step " + std::to_string(read - reads.begin()) + " read a wrong byte at " +
                   std::to_string(byte));
  } catch (const std::exception& error) {
    return failure(error.what());
  }
}

TEST(Model, ProgramsAreRightOnNonCoherentHardware) {
  for (const std::uint32_t seed : seeds(program_count)) {
    const Program program = generate(seed);
    ASSERT_FALSE(can_go_wrong(program, plain_reads(program))) << "seed " << seed << "\n"
                                                              << to_string(program);
  }
}

TEST(Model, OneThreadReadsTheModelsBytesWithNoReport) {
  for (const std::uint32_t seed : seeds(program_count)) {
    Machine machine;
    ASSERT_TRUE(matches_model(seed, machine, 1));
  }
}

// Three threads share each program's buffers, and two programs share the streams, runners and
// pools.
TEST(Model, SeveralThreadsReadTheModelsBytesWithNoReport) {
  const auto all = seeds(program_count);
  for (std::size_t i = 0; i < all.size(); i += 2) {
    Machine machine;
    const std::uint32_t seed = all.front() + i;
    auto other = std::async(std::launch::async, matches_model, seed + 1, std::ref(machine), 3);
    ASSERT_TRUE(matches_model(seed, machine, 3));
    ASSERT_TRUE(other.get());
  }
}

TEST(Model, InferenceLoopsReadEachFramesResultWithNoReport) {
  Machine machine;
  for (const std::uint32_t seed : seeds(program_count)) {
    const Loop loop = generate_loop(seed);
    ASSERT_FALSE(can_go_wrong(loop)) << "seed " << seed << "\n" << to_string(loop);
    bool is_right = false;
    ASSERT_NO_THROW(is_right = execute(loop, machine)) << "seed " << seed << "\n"
                                                       << to_string(loop);
    ASSERT_TRUE(is_right) << "seed " << seed << "\n" << to_string(loop);
  }
}

std::vector<std::string> kinds_of(const View& view) {
  std::vector<std::string> kinds;
  if (view.bits == 4) kinds.emplace_back(view.is_dense() ? "dense 4-bit" : "strided 4-bit");
  if (!view.is_dense()) kinds.emplace_back(view.takes_its_gaps() ? "short runs" : "long runs");
  if (view.shape[1] > 1 && view.shape[2] > 1 && view.strides[1] < view.strides[2]) {
    kinds.emplace_back("transposed");
  }
  if (view.lies_apart()) kinds.emplace_back("items apart");
  if (view.route == Route::address) kinds.emplace_back("address");
  return kinds;
}

TEST(Model, ProgramsWriteEveryKindOfViewOnEveryDevice) {
  std::map<std::string, std::array<int, device_uris.size()>> counts;
  std::map<Action, int> actions;
  for (std::uint32_t seed = 0; seed < program_count; ++seed) {
    const Program program = generate(seed);
    for (const Step& step : program.steps) {
      ++actions[step.action];
      if (step.to.empty()) continue;
      std::vector<std::string> kinds = kinds_of(step.to.view);
      if (!step.to.is_whole() && !step.to.view.is_dense()) kinds.emplace_back("strided part");
      if (step.action == Action::allocate && step.stream != no_stream)
        kinds.emplace_back("stream-ordered");
      if (step.callback) kinds.emplace_back("with a release callback");
      if (step.trigger) kinds.emplace_back("from a callback");
      for (const std::string& kind : kinds) ++counts[kind][program.home(step.to).device];
    }
  }
  EXPECT_EQ(actions.size(), static_cast<std::size_t>(Action::on_complete));
  EXPECT_EQ(counts.size(), 11);
  for (const auto& [kind, on_each_device] : counts) {
    EXPECT_GT(std::ranges::min(on_each_device), 0) << kind;
  }
}

}  // namespace
}  // namespace tbuf::model
