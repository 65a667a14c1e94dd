// Right programs that use signals, or very many buffers.
#include <sys/time.h>

#include <atomic>
#include <csignal>
#include <cstdlib>

#include "tests/backends/sim/fixture.h"

namespace tbuf::sim {
namespace {

class ProcessDeathTest : public SimDeathTest {
 protected:
  /// The first half is synced, and shares its page with stale bytes.
  Buffer half_synced() const {
    Buffer buffer = create("output", 128);
    device_fills(buffer, 5);
    buffer->sync_for_read(0, 64);
    return buffer;
  }

  /// Exits with 0 if a timer's handler reads right values while the program goes on using sim.
  void read_in_a_timer(bool blocks_all) const {
    static std::atomic<const void*> bytes_to_read;
    static std::atomic<int> right_reads;
    struct sigaction action{};
    action.sa_handler = [](int) { peek(bytes_to_read, 3) == 5 ? void(++right_reads) : _exit(2); };
    action.sa_flags = SA_RESTART;
    if (blocks_all) sigfillset(&action.sa_mask);
    sigaction(SIGALRM, &action, nullptr);
    const Buffer buffer = half_synced();
    bytes_to_read = raw(buffer);
    const itimerval often{{0, 2000}, {0, 2000}};
    setitimer(ITIMER_REAL, &often, nullptr);
    while (right_reads < 20) {
      buffer->sync_for_read(0, 64);
      peek(buffer, 9);
    }
    _exit(0);
  }
};

TEST_F(ProcessDeathTest, AProgramThatBlocksAllSignalsRunsAndIsToldWhatIsOff) {
  const auto program = [&] {
    const Buffer earlier = half_synced();
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, nullptr);
    const Buffer later = half_synced();
    _exit(peek(earlier, 3) + peek(later, 3));
  };
  EXPECT_EXIT(program(), testing::ExitedWithCode(10), "a thread blocks SIGSEGV.*leave it out");
}

TEST_F(ProcessDeathTest, ACrashHandlerThatComesLaterIsNotCalledForATrap) {
  const auto program = [&] {
    const Buffer earlier = half_synced();
    std::signal(SIGSEGV, [](int) { _exit(2); });
    _exit(peek(half_synced(), 3));
  };
  EXPECT_EXIT(program(), testing::ExitedWithCode(5), "replaced the handler of SIGSEGV");
}

TEST_F(ProcessDeathTest, ATimersHandlerMayReadSyncedBytes) {
  EXPECT_EXIT(read_in_a_timer(false), testing::ExitedWithCode(0), "^$");
  EXPECT_EXIT(read_in_a_timer(true), testing::ExitedWithCode(0), "a signal handler blocks SIGSEGV");
}

// It runs in a process of its own, since another test measures this one's peak of memory.
TEST_F(ProcessDeathTest, AHundredThousandSmallBuffersFit) {
  const auto program = [&] {
    std::vector<Buffer> buffers(100'000);
    for (Buffer& buffer : buffers) buffer = create("small", 64);
    // Closing every other page asks for more mappings than the kernel allows.
    const auto runner = copying_runner(device_, 64);
    const Buffer input = filled("input", 64, 5);
    for (std::size_t i = 0; i < 70'000; i += 2) runner->run({input.get()}, {buffers[i].get()});
    buffers[69'998]->sync_for_read();
    _exit(peek(buffers[69'998], 63));
  };
  EXPECT_EXIT(program(), testing::ExitedWithCode(5), "");
}

}  // namespace
}  // namespace tbuf::sim
