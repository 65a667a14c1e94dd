// Missing waits on memory that needs no sync: sim's `host` memory, and the caller's own.
#include <fcntl.h>
#include <sys/mman.h>

#include <array>

#include "tests/backends/sim/fixture.h"

namespace tbuf::sim {
namespace {

class HostMemoryDeathTest : public SimDeathTest {
 protected:
  Buffer pinned(const char* name, std::int64_t size) const {
    Buffer buffer = create(name, size, MemoryKind::host);
    std::fill_n(raw(buffer), size, 1);
    return buffer;
  }
};

using HostMemory = HostMemoryDeathTest;
using CallersMemory = SimTest;

TEST_F(HostMemoryDeathTest, AReadBeforeTheWaitTrapsEvenIfTheWorkIsDone) {
  const Buffer result = pinned("result", 100);
  const Stream prompt(Device::open("sim?latency=0"));
  result->fill_bytes(5, prompt);
  EXPECT_DEATH(peek(result, 7),
               R"(reads bytes \[7, 8\) of 'result' while the fill of 'result'.*wait)");
  prompt.synchronize();
  EXPECT_EQ(peek(result, 7), 5);
}

TEST_F(HostMemoryDeathTest, ABarePointerIsCheckedLikeItsBuffer) {
  const Buffer result = pinned("result", 100);
  filled("output", 50, 5)->copy_to_host(0, raw(result) + 50, 50, 0, stream_);
  EXPECT_DEATH(peek(result, 60), "wait for it first");
  stream_.synchronize();
  EXPECT_EQ(peek(result, 60), 5);
}

TEST_F(HostMemory, AWriteToASourceIsFoundBeforeOrAfterTheWorkRuns) {
  const Buffer frame = pinned("frame", 100);
  const Buffer input = create("input", 100, MemoryKind::device);
  for (const bool has_run : {false, true}) {
    const Stream stream(has_run ? Device::open("sim?latency=0") : device_);
    const auto moved = [&] {
      return stream.device().statistics().bytes_to_device + device_.statistics().bytes_to_device;
    };
    const std::uint64_t before = moved();
    TensorBuffer::copy_tensor_buffer(frame.get(), input.get(), {}, stream);
    while (has_run && moved() == before) sched_yield();
    ++raw(frame)[30];
    EXPECT_THAT([&] { stream.synchronize(); },
                reports("the host writes bytes [30, 31) of 'frame'"));
  }
}

TEST_F(HostMemory, AWriteToADestinationIsFound) {
  const Buffer result = pinned("result", 100);
  result->fill_bytes(5, stream_);
  raw(result)[30] = 9;
  EXPECT_THAT([&] { stream_.synchronize(); },
              reports("the host writes bytes [30, 31) of 'result'"));
}

TEST_F(HostMemory, TheBufferMayGoWhileWorkHasItsPointer) {
  Buffer frame = pinned("frame", 100);
  const Buffer input = create("input", 100);
  input->copy_from_host(0, raw(frame), 100, 0, stream_);
  frame.reset();
  EXPECT_EQ(device_reads(input), Bytes(100, 1));
}

TEST_F(HostMemory, TheOtherSlotOfARingStaysFree) {
  const std::int64_t slot = 5 * page_ + 100;
  const Buffer ring = pinned("ring", 2 * slot);
  ring->view(bytes("first", slot))->fill_bytes(5, stream_);
  const int zeros = open("/dev/zero", O_RDONLY);
  EXPECT_EQ(read(zeros, raw(ring) + slot, slot), slot);
  close(zeros);
  stream_.synchronize();
  EXPECT_EQ(peek(ring, slot - 1), 5);
  EXPECT_EQ(peek(ring, slot), 0);
}

TEST_F(HostMemory, ASourceMayBeReadWhileWorkReadsIt) {
  const Buffer frame = pinned("frame", 100);
  const Buffer input = create("input", 100, MemoryKind::device);
  TensorBuffer::copy_tensor_buffer(frame.get(), input.get(), {}, stream_);
  std::array<int, 2> ends{};
  ASSERT_EQ(pipe(ends.data()), 0);
  EXPECT_EQ(write(ends[1], raw(frame), 100), 100);
  for (const int end : ends) close(end);
  EXPECT_EQ(device_reads(input), Bytes(100, 1));
}

TEST_F(CallersMemory, ASourceThatChangesBeforeTheWaitIsReported) {
  Bytes frame(1000, 1);
  create("input", 1000)->copy_from_host(0, frame.data(), frame.size(), 0, stream_);
  frame[999] = 2;
  EXPECT_THAT([&] { stream_.synchronize(); }, reports("the host wrote within", "Wait for it"));
}

TEST_F(CallersMemory, ADestinationIsPoisonUntilTheWait) {
  Bytes result(100, 5);
  filled("output", 100, 5)->copy_to_host(0, result.data(), result.size(), 0, stream_);
  EXPECT_EQ(result, Bytes(100, 0xde));
  stream_.synchronize();
  EXPECT_EQ(result, Bytes(100, 5));
}

TEST_F(CallersMemory, PoisonLeavesTheGapsOfAPitchedDestination) {
  Bytes rows(300, 7);
  const TensorDesc desc("rows", {2, 100}, DType::uint8);
  const Buffer pitched = TensorBuffer::wrap_host(desc.with_strides({200, 1}), rows.data());
  TensorBuffer::copy_tensor_buffer(filled("output", 200, 5)->view(desc).get(), pitched.get(), {},
                                   stream_);
  EXPECT_THAT((Bytes{rows[99], rows[100], rows[200]}), testing::ElementsAre(0xde, 7, 0xde));
  stream_.synchronize();
  EXPECT_THAT((Bytes{rows[99], rows[100], rows[200]}), testing::ElementsAre(5, 7, 5));
}

TEST_F(CallersMemory, ADestinationKeepsItsValuesIfTheWorkFails) {
  Bytes result(100, 7);
  create("unwritten", 100)->copy_to_host(0, result.data(), result.size(), 0, stream_);
  EXPECT_THAT([&] { stream_.synchronize(); }, reports("nothing wrote"));
  EXPECT_EQ(result, Bytes(100, 7));
}

TEST_F(CallersMemory, AResultMayFeedLaterWorkWithNoWait) {
  Bytes between(100);
  const Buffer second = create("second", 100);
  filled("first", 100, 5)->copy_to_host(0, between.data(), between.size(), 0, stream_);
  second->copy_from_host(0, between.data(), between.size(), 0, stream_);
  EXPECT_EQ(device_reads(second), Bytes(100, 5));
}

}  // namespace
}  // namespace tbuf::sim
