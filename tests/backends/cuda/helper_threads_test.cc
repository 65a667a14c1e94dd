#include "backends/cuda/helper_threads.h"

#include <gtest/gtest.h>
#include <sched.h>

#include <atomic>
#include <latch>
#include <thread>

namespace tbuf::cuda {
namespace {

TEST(HelperThreads, EveryShareEndsBeforeAnErrorIsThrown) {
  std::atomic<unsigned> ended = 0;
  const auto work = [&](std::uint64_t share) {
    ended += 1U << share;
    if (share % 2 == 1) throw std::range_error("odd");
  };
  EXPECT_THROW(share_among_threads(8, work), std::range_error);
  EXPECT_EQ(ended, 0xFFU);
}

TEST(HelperThreads, ACallerDoesNotWaitForThoseThatAnotherHoldsUp) {
  const unsigned all = std::thread::hardware_concurrency() + 1;
  std::latch held(all);
  std::latch released(1);
  const std::jthread other([&] {
    share_among_threads(all, [&](std::uint64_t) {
      held.count_down();
      released.wait();
    });
  });
  held.wait();
  std::vector<std::thread::id> ran_on(3);
  share_among_threads(3, [&](std::uint64_t share) { ran_on[share] = std::this_thread::get_id(); });
  released.count_down();
  EXPECT_EQ(ran_on, std::vector(3, std::this_thread::get_id()));
}

TEST(HelperThreads, TheyKeepToTheirCallersCores) {
  const auto cores_of_two = [] {
    std::latch both(2);
    std::array<cpu_set_t, 2> cores{};
    share_among_threads(2, [&](std::uint64_t share) {
      sched_getaffinity(0, sizeof cores[share], &cores[share]);
      both.arrive_and_wait();
    });
    EXPECT_TRUE(CPU_EQUAL(&cores.front(), &cores.back()));
  };
  cores_of_two();
  std::jthread([&] {
    cpu_set_t one{};
    CPU_SET(sched_getcpu(), &one);
    sched_setaffinity(0, sizeof one, &one);
    cores_of_two();
  }).join();
  cores_of_two();
}

}  // namespace
}  // namespace tbuf::cuda
