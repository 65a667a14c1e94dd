// Streams that belong to a backend. A fault here may show as a test that never ends.
#include <fstream>

#include "tests/core/stream/fixture.h"

namespace tbuf {
namespace {

class VendorStreams : public testing::Test {
 protected:
  Buffer create(std::int64_t size) const {
    return TensorBuffer::create(bytes(size), device_, MemoryKind::device);
  }

  const Device device_ = open_device("threaded");
  const Stream stream_{device_};
};

TEST_F(VendorStreams, AreWatchedOnlyWhileSomethingWaitsToBeTold) {
  const Buffer kept = create(4);
  Buffer dropped = create(4);
  const Held held(stream_);
  kept->fill_bytes(1, stream_);
  dropped->fill_bytes(1, stream_);
  const auto has_watcher = [] {
    return std::ranges::any_of(
        std::filesystem::directory_iterator("/proc/self/task"), [](const auto& thread) {
          std::string name;
          return std::ifstream(thread.path() / "comm") >> name && name == "tbuf-watch";
        });
  };
  until([&] { return !has_watcher(); });
  const std::uint64_t queries = controls.event_queries;
  dropped.reset();
  until(has_watcher);
  until([&] { return controls.event_queries > queries; });
}

TEST_F(VendorStreams, AFailedCommandIsReportedThoughALaterEventSucceeds) {
  const Buffer failed = create(4);
  const Buffer other = create(4);
  controls.fails_next_fill = true;
  failed->fill_bytes(2, stream_);
  other->fill_bytes(3, stream_);
  EXPECT_REFUSED(stream_.synchronize(), device, "the fill of 'bytes' on stream",
                 "a command failed");
}

TEST_F(VendorStreams, AFailedCommandFailsWhoeverReadsItsResult) {
  const Buffer failed = create(4);
  const Buffer copied = create(4);
  const Buffer other = create(4);
  failed->fill_bytes(1);
  {
    const Held held(stream_);
    controls.fails_next_fill = true;
    failed->fill_bytes(2, stream_);
    queue_copy(failed, copied, stream_);
    other->fill_bytes(3, stream_);
  }
  EXPECT_EQ(values_of<std::uint8_t>(*other), Bytes(4, 3));
  EXPECT_REFUSED(values_of<std::uint8_t>(*copied), device, "a command failed");
  stream_.synchronize();
}

TEST_F(VendorStreams, AFailedResultThatQueuedWorkReplacesFailsNoReader) {
  const Buffer failed = create(4);
  const Buffer copied = create(4);
  const Buffer other = create(4);
  controls.fails_next_fill = true;
  failed->fill_bytes(2, stream_);
  other->fill_bytes(1, stream_);
  // After this the library knows of the failure, and has not reported it.
  EXPECT_EQ(values_of<std::uint8_t>(*other), Bytes(4, 1));
  {
    const Held held(stream_);
    failed->fill_bytes(3, stream_);
    queue_copy(failed, copied, stream_);
  }
  EXPECT_EQ(values_of<std::uint8_t>(*copied), Bytes(4, 3));
  EXPECT_REFUSED(stream_.synchronize(), device, "a command failed");
}

TEST(VendorStream, WorkThatIsHeldBackTakesNoBlockThatLaterWorkNeeds) {
  const Stream vendor(open_device("threaded?pool=1M"));
  const Stream host(Device::open("cpu"));
  const Bytes pixels(1024, 7);
  const Buffer narrow = TensorBuffer::wrap_host(bytes(1024), pixels.data());
  const Buffer wide = TensorBuffer::create(bytes(1024).with_dtype(DType::int16), vendor);
  const Buffer kept = TensorBuffer::create(bytes(1024), vendor);
  Buffer dropped = TensorBuffer::create(bytes(1024), vendor);
  dropped->fill_bytes(1, vendor);
  {
    const Gate gate(host);
    vendor.wait(host.record());
    queue_copy(narrow, wide, vendor);
    queue_copy(dropped, kept, vendor);
    dropped.reset();
  }
  EXPECT_EQ(values_of<std::uint8_t>(*kept), Bytes(1024, 1));
}

TEST(VendorStream, RunningOutOfMemoryInsideWorkMayRunACallbackThatQueuesThere) {
  const Device device = open_device("threaded?memory=5K");
  const Stream stream(device);
  const Buffer wide = TensorBuffer::create(bytes(1024).with_dtype(DType::int16), stream);
  const Buffer flag = TensorBuffer::create(bytes(1), stream);
  const Bytes pixels(1024, 7);
  const Buffer narrow = TensorBuffer::wrap_host(bytes(1024), pixels.data());
  Signal was_called;
  for (int round = 0; round < 50; ++round) {
    const std::uint64_t done = controls.commands_done;
    {
      const Held held(stream);
      const Buffer frame = TensorBuffer::wrap_host(bytes(1024), pixels.data(), [&] {
        flag->fill_bytes(1, stream);
        was_called.give();
      });
      queue_copy(frame, TensorBuffer::create(bytes(2560), stream)->view(bytes(1024)), stream);
    }
    until([&] { return controls.commands_done > done; });
    // The conversion's temporary fits only once the copy above has let go of its memory.
    until([&] {
      return !is_refused([&] { queue_copy(narrow, wide, stream); }, ErrorCode::out_of_memory, {});
    });
    was_called.take();
    stream.synchronize();
  }
  EXPECT_EQ(wide->read<std::int16_t>()[1023], 7);
}

/// The vendor's stream waits for a `cpu` stream that is busy, whose callback queues on the former.
void wait_for_the_host(const Stream& vendor) {
  const Stream host(Device::open("cpu"));
  const Buffer produced = TensorBuffer::create(bytes(4), host.device());
  const Buffer uploaded = TensorBuffer::create(bytes(4), vendor.device(), MemoryKind::device);
  const Buffer flag = TensorBuffer::create(bytes(1), vendor.device(), MemoryKind::device);
  const Bytes pixels(4, 6);
  const Gate gate(host);
  queue_copy(TensorBuffer::wrap_host(bytes(4), pixels.data(), [&] { flag->fill_bytes(1, vendor); }),
             produced, host);
  vendor.wait(host.record());
  uploaded->fill_bytes(1, vendor);
  EXPECT_FALSE(vendor.record().is_complete());
  Gate::open();
  queue_copy(produced, uploaded, vendor);
  host.synchronize();
  vendor.synchronize();
  EXPECT_EQ(values_of<std::uint8_t>(*uploaded), pixels);
  EXPECT_EQ(values_of<std::uint8_t>(*flag), Bytes{1});
}

TEST(VendorStream, OnlyQueuesAWaitForTheHost) {
  wait_for_the_host(Stream(open_device("threaded")));
}

TEST(VendorStream, ThatTheProgramAlsoQueuesOnTakesAHold) {
  const Stream vendor(open_device("threaded_with_holds"));
  EXPECT_NE(vendor.native_handle(), 0);
  const std::uint64_t before = controls.holds;
  wait_for_the_host(vendor);
  EXPECT_EQ(controls.holds, before + 1);
}

TEST(VendorStream, TakesNoHoldForWorkThatCallsItsDriver) {
  const Stream vendor(open_device("threaded_with_holds"));
  const Stream host(Device::open("cpu"));
  const Buffer buffer = TensorBuffer::create(bytes(4), vendor.device(), MemoryKind::device);
  const std::uint64_t before = controls.holds;
  EXPECT_NE(vendor.native_handle(), 0);
  const Gate gate(host);
  buffer->fill_bytes(1, host);
  const Event filled = host.record();
  const std::jthread opener(Gate::open);
  vendor.wait(filled);
  EXPECT_TRUE(filled.is_complete());
  EXPECT_EQ(controls.holds, before);
}

TEST(VendorStream, TakesNoHoldForAJobOfItsDriverOnHostBuffers) {
  const Stream vendor(open_device("threaded_with_holds"));
  const Stream host(Device::open("cpu"));
  const auto runner = Runner::create(test_ops::scaling({1}), vendor.device());
  const Buffer x = holding({"x", {1}, DType::float32}, Floats{2}, host.device());
  const Buffer y = TensorBuffer::create({"y", {1}, DType::float32}, host.device());
  const std::uint64_t before = controls.holds;
  EXPECT_NE(vendor.native_handle(), 0);
  const Gate gate(host);
  runner->execute_async({x.get()}, {y.get()}, host);
  const std::jthread opener(Gate::open);
  vendor.wait(host.record());
  EXPECT_EQ(controls.holds, before);
  EXPECT_EQ(values_of<float>(*y), Floats{4});
}

TEST(VendorStream, GivesOutItsHandleOnlyWithAllItsWorkOnIt) {
  const Stream vendor(open_device("threaded"));
  const Stream host(Device::open("cpu"));
  const Gate gate(host);
  const Event opened = host.record();
  vendor.wait(opened);
  const std::jthread opener(Gate::open);
  EXPECT_NE(vendor.native_handle(), 0);
  EXPECT_TRUE(opened.is_complete());
}

}  // namespace
}  // namespace tbuf
