// The faults that a library call finds, and the nearest right programs.
#include <sched.h>

#include "tests/backends/sim/fixture.h"

namespace tbuf::sim {
namespace {

using Hazard = SimTest;

TEST_F(Hazard, MissingSyncForWrite) {
  const Buffer input = filled("input", 200);
  std::fill_n(raw(input) + 20, 100, 7);
  EXPECT_THAT([&] { device_reads(input); },
              reports("bytes [20, 120) of 'input'", "sync_for_write"));
  input->sync_for_write();
  EXPECT_EQ(device_reads(input)[119], 7);
}

TEST_F(Hazard, SyncForWriteOneByteShort) {
  const Buffer input = create("input", 100);
  std::fill_n(raw(input), 100, 0);
  input->sync_for_write(0, 99);
  EXPECT_THAT([&] { device_reads(input); },
              reports("bytes [99, 100) of 'input'", "sync_for_write"));
}

TEST_F(Hazard, AReportCountsInTheViewThatWasUsed) {
  const Buffer arena = filled("arena", 1000);
  const Buffer part = arena->view(bytes("part", 100), 640);
  raw(arena)[650] = 9;
  EXPECT_THAT([&] { device_reads(part); }, reports("bytes [10, 11) of 'part'"));
  EXPECT_EQ(device_reads(arena->view(bytes("other", 100))), Bytes(100, 1));
}

TEST_F(Hazard, AWriteThroughAViewIsSyncedByItsParent) {
  const Buffer parent = filled("parent", 300);
  std::fill_n(raw(parent->view(bytes("view", 10), 100)), 10, 5);
  parent->sync_for_write();
  Bytes expected(300, 1);
  std::fill_n(&expected[100], 10, 5);
  EXPECT_EQ(device_reads(parent), expected);
}

TEST_F(Hazard, SyncForReadWouldDiscardWrites) {
  const Buffer buffer = filled("buffer", 100);
  raw(buffer)[5] = 2;
  EXPECT_THAT([&] { buffer->sync_for_read(); }, reports("bytes [5, 6) of 'buffer'", "discard"));
  EXPECT_EQ(peek(buffer, 5), 2);
}

TEST_F(Hazard, SyncForReadKeepsUnsyncedWritesInItsLines) {
  const Buffer buffer = filled("buffer", 128);
  device_fills(buffer->view(bytes("output", 10), 60), 0xAB);
  raw(buffer)[59] = raw(buffer)[70] = 3;
  buffer->sync_for_read(60, 10);
  for (std::size_t i = 59; i <= 70; ++i) EXPECT_EQ(peek(buffer, i), i == 59 || i == 70 ? 3 : 0xAB);
}

TEST_F(Hazard, AllocationLeavesNoDirtyLine) {
  for (const bool zeroed : {false, true}) {
    const Buffer output = zeroed ? filled("output", 5000, 0) : create("output", 5000);
    device_fills(output, 0xAB);
    output->sync_for_read();
    EXPECT_EQ(Bytes(raw(output), raw(output) + 5000), Bytes(5000, 0xAB));
  }
}

TEST_F(Hazard, DirtyLineOverTheOutput) {
  const Buffer output = create("output", 256);
  std::fill_n(raw(output), 256, 0);
  EXPECT_THAT([&] { device_fills(output, 0xAB); },
              reports("dirty cache line", "bytes [0, 256) of 'output'", "sync_for_write"));
}

TEST_F(Hazard, DirtyLineBesideTheOutput) {
  const Buffer arena = filled("arena", 256);
  raw(arena)[63] = 9;
  device_fills(arena->view(bytes("next line", 10), 64), 2);
  EXPECT_THAT([&] { device_fills(arena->view(bytes("output", 10)), 2); },
              reports("dirty cache line", "bytes [63, 64) of 'arena'", "[0, 10) of 'output'"));
}

TEST_F(Hazard, BothSidesWriteOneLineAtOnce) {
  const Buffer arena = filled("arena", 256);
  const std::uint8_t value = 3;
  arena->view(bytes("output", 10))->fill_bytes(2, stream_);
  arena->copy_from_host(0, &value, 1, 64);
  EXPECT_THAT([&] { arena->copy_from_host(0, &value, 1, 63); },
              reports("bytes [63, 64) of 'arena'", "same 64-byte line", "'output'"));
}

TEST_F(Hazard, HostWritesWhatQueuedWorkUses) {
  for (const bool to_source : {true, false}) {
    const Buffer from = filled("from", 100);
    const Buffer to = filled("to", 100);
    TensorBuffer::copy_tensor_buffer(from.get(), to.get(), {}, stream_);
    raw(to_source ? from : to)[7] = 2;
    EXPECT_THAT([&] { stream_.synchronize(); },
                reports(to_source ? "writes bytes [7, 8) of 'from'" : "writes bytes [7, 8) of 'to'",
                        "while the copy from 'from' to 'to'"));
  }
}

TEST_F(Hazard, ALateHostWriteCountsUntilTheWaitEvenIfSynced) {
  const Device quick = Device::open("sim?latency=0");
  const Stream stream(quick);
  const Buffer from = TensorBuffer::create(bytes("from", 100), quick);
  const Buffer to = TensorBuffer::create(bytes("to", 100), quick, MemoryKind::device);
  from->fill_bytes(1);
  const std::uint64_t transfers = quick.statistics().transfers;
  TensorBuffer::copy_tensor_buffer(from.get(), to.get(), {}, stream);
  while (quick.statistics().transfers == transfers) sched_yield();
  raw(from)[0] = 2;
  EXPECT_THAT([&] { from->sync_for_write(); }, reports("the host writes bytes [0, 1) of 'from'"));
}

TEST_F(Hazard, TwoStreamsNeedAnEvent) {
  const Buffer from = create("from", 100, MemoryKind::device);
  const Buffer to = create("to", 100);
  const Stream other(device_);
  const auto copy = [&] { TensorBuffer::copy_tensor_buffer(from.get(), to.get(), {}, other); };
  from->fill_bytes(4, stream_);
  EXPECT_THAT(copy, reports("no event", "bytes [0, 100) of 'from'"));
  other.wait(stream_.record());
  copy();
  EXPECT_EQ(to->read<std::uint8_t>()[99], 4);
}

TEST_F(Hazard, AnAddressOutOfRange) {
  const Buffer owner = filled("owner", 100);
  const std::uint64_t address = owner->data_phy().first;
  const auto wrap = [&](std::uint64_t at, std::int64_t size, const Device& device) {
    return [=] { TensorBuffer::wrap_device(bytes("wrapped", size), at, device); };
  };
  EXPECT_NO_THROW(wrap(address + 60, 40, device_)());
  EXPECT_NO_THROW(wrap(address, 100, Device::open("sim:0"))());
  EXPECT_THAT(wrap(address + 60, 41, device_),
              reports("bytes [0, 41) of 'wrapped'", "byte 60 of 'owner', which has 100"));
  EXPECT_THAT(wrap(address + 100, 1, device_), reports("out of range"));
  EXPECT_THAT(wrap(address - 1, 2, device_), reports("out of range"));
  EXPECT_THAT(wrap(owner->data().first, 100, device_), reports("no allocation", "data_phy()"));
  EXPECT_THAT(wrap(address, 100, Device::open("sim:1")), reports("'owner' on sim, not on sim:1"));
}

TEST_F(Hazard, AnAddressWhoseOwnerFreedIt) {
  Buffer owner = filled("owner", 100);
  const std::uint64_t address = owner->data_phy().first;
  const Buffer early = TensorBuffer::wrap_device(bytes("early", 100), address, device_);
  owner.reset();
  EXPECT_NE(create("newcomer", 100)->data_phy().first, address);
  EXPECT_THAT([&] { early->fill_bytes(0); }, reports("of 'early'", "'owner'", "freed"));
  EXPECT_THAT([&] { TensorBuffer::wrap_device(bytes("late", 100), address, device_); },
              reports("of 'late'", "'owner'", "freed"));
}

TEST_F(Hazard, TheOwnerFreesAnAddressThatQueuedWorkUses) {
  Buffer owner = filled("owner", 100);
  const Buffer wrapped =
      TensorBuffer::wrap_device(bytes("wrapped", 100), owner->data_phy().first, device_);
  wrapped->fill_bytes(2, stream_);
  owner.reset();
  EXPECT_THAT([&] { stream_.synchronize(); }, reports("'owner'", "freed"));
}

TEST_F(Hazard, TheDeviceReadsWhatNothingWrote) {
  for (const MemoryKind kind : {MemoryKind::shared, MemoryKind::device}) {
    const Buffer input = create("input", 100, kind);
    input->view(bytes("head", 30))->fill_bytes(1);
    EXPECT_THAT([&] { device_reads(input); },
                reports("bytes [30, 100) of 'input'", "nothing wrote"));
  }
}

TEST_F(Hazard, ASyncIsNoWrite) {
  const Buffer input = create("input", 100);
  std::fill_n(raw(input), 50, 0);
  input->sync_for_write();
  EXPECT_EQ(device_reads(input->view(bytes("head", 50))), Bytes(50, 0));
  EXPECT_THAT([&] { device_reads(input); }, reports(", 100) of 'input'", "nothing wrote"));
}

TEST_F(Hazard, TheGapsOfAStridedTensorNeedNoWriting) {
  const TensorDesc desc("rows", {4, 10}, DType::uint8);
  const Buffer rows = TensorBuffer::create(desc.with_strides({16, 1}), device_);
  const Buffer floats = TensorBuffer::create(desc.with_dtype(DType::float32), device_);
  for (int row = 0; row < 4; ++row) std::fill_n(raw(rows) + row * 16, 10, row);
  rows->sync_for_write();
  TensorBuffer::copy_tensor_buffer(rows.get(), floats.get(), {}, stream_);
  EXPECT_EQ(floats->read<float>()[39], 3);
}

TEST_F(Hazard, SyncForWriteOverOutputThatWasNotFetched) {
  const Buffer buffer = create("buffer", 100);
  device_fills(buffer, 5);
  std::fill_n(raw(buffer), 10, 6);
  buffer->sync_for_write();
  EXPECT_EQ(device_reads(buffer->view(bytes("head", 10))), Bytes(10, 6));
  EXPECT_THAT([&] { device_reads(buffer); },
              reports("of 'buffer'", "replaced the device's output"));
  EXPECT_THAT([&] { (void)buffer->read<std::uint8_t>(); }, reports("replaced the device's output"));
}

TEST_F(Hazard, NoValueThatTheHostStoresLooksUnwritten) {
  const Buffer buffer = create("buffer", 64);
  const Buffer head = buffer->view(bytes("head", 9));
  for (int value = 0; value < 256; ++value) {
    device_fills(buffer, 5);
    std::fill_n(raw(buffer), 9, value);
    EXPECT_EQ(peek(buffer, 8), value);
    buffer->sync_for_write();
    EXPECT_EQ(device_reads(head), Bytes(9, value));
    EXPECT_EQ(peek(buffer, 8), value);
  }
}

TEST_F(Hazard, RefusedWorkLeavesItsOutputReadable) {
  const Buffer from = filled("from", 100);
  const Buffer to = filled("to", 100, 8);
  raw(from)[0] = 2;
  EXPECT_THAT([&] { TensorBuffer::copy_tensor_buffer(from.get(), to.get(), {}, stream_); },
              reports("'from'"));
  EXPECT_EQ(peek(to, 0), 8);
}

TEST_F(Hazard, APoolHidesNoUseAfterFree) {
  const Device pooled = Device::open("sim?pool=1M");
  const std::uint64_t freed = TensorBuffer::create(bytes("first", 1024), pooled)->data_phy().first;
  const Buffer second = TensorBuffer::create(bytes("second", 1024), pooled);
  EXPECT_THAT([&] { TensorBuffer::wrap_device(bytes("late", 1024), freed, pooled); },
              reports("'first'", "freed"));
}

TEST_F(Hazard, HostWritesHostMemoryThatQueuedWorkReads) {
  Bytes frame(100, 1);
  const Buffer input = create("input", 100);
  const Buffer wrapped = TensorBuffer::wrap_host(bytes("frame", 100), frame.data());
  TensorBuffer::copy_tensor_buffer(wrapped.get(), input.get(), {}, stream_);
  frame[7] = 2;
  EXPECT_THAT([&] { stream_.synchronize(); }, reports("wrote within bytes [0, 100) of 'frame'"));
}

TEST_F(Hazard, ANameStaysTextAndLeavesRoomForTheRemedy) {
  const std::string name = "\x1b[2J" + std::string(5000, 'n');
  const Buffer input = filled(name.c_str(), 10);
  raw(input)[0] = 2;
  EXPECT_THAT([&] { device_reads(input); }, reports("of '?[2Jnnn", "call sync_for_write"));
}

}  // namespace
}  // namespace tbuf::sim
