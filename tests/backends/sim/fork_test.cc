// A forked child has simulated memory of its own, and finds none of sim's locks held.
#include <sys/resource.h>

#include "tests/backends/forks.h"
#include "tests/backends/sim/fixture.h"

namespace tbuf::sim {
namespace {

using SimFork = SimTest;

TEST_F(SimFork, NeitherProcessSeesTheOthersWrites) {
  // The larger one begins as holes.
  for (const std::int64_t size : {5000, 80 << 20}) {
    const Buffer other = filled("other", 100, 7);
    const Buffer whole = create("whole", size);
    const Buffer tail = whole->view(bytes("tail", 100), size - 100);
    tail->fill_bytes(1);
    const auto in_child = [&] {
      EXPECT_EQ(peek(tail, 99), 1);
      EXPECT_EQ(other->read<std::uint8_t>()[0], 7);
      raw(tail)[0] = 3;
      EXPECT_THAT([&] { whole->sync_for_read(); }, reports("would discard"));
      whole->sync_for_write();
      EXPECT_TRUE(child_succeeds([&] { EXPECT_EQ(raw(tail)[0]++, 3); }));
      EXPECT_EQ(tail->read<std::uint8_t>()[0], 3);
    };
    EXPECT_TRUE(child_succeeds(in_child, [&] { tail->fill_bytes(2); }));
    EXPECT_EQ(peek(tail, 0), 2);
    EXPECT_EQ(device_reads(tail), Bytes(100, 2));
  }
}

TEST_F(SimFork, AChildWithNoRoomForItsCopyIsToldAndLeavesTheParentAlone) {
  const Buffer buffer = filled("inherited", 100);
  const auto in_grandchild = [&] {
    raw(buffer)[0] = 2;
    EXPECT_THAT([&] { buffer->sync_for_write(); },
                testing::ThrowsMessage<Error>(testing::HasSubstr("copy 'inherited'")));
  };
  EXPECT_TRUE(child_succeeds([&] {
    const rlimit no_files{};
    signal(SIGXFSZ, SIG_IGN);
    ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &no_files), 0);
    EXPECT_TRUE(child_succeeds(in_grandchild));
    EXPECT_EQ(peek(buffer, 0), 1);
  }));
}

TEST_F(SimFork, OtherThreadsMayBeAllocatingSyncingAndFaulting) {
  expect_forks_survive([this] {
    const Buffer buffer = filled("mine", 4096);
    const Buffer alias =
        TensorBuffer::wrap_device(bytes("alias", 64), buffer->data_phy().first, device_);
    alias->fill_bytes(2);
    EXPECT_EQ(peek(buffer, 2000), 1);  // The page is closed, since it has stale bytes.
    EXPECT_EQ(buffer->read<std::uint8_t>()[0], 2);
  });
}

}  // namespace
}  // namespace tbuf::sim
