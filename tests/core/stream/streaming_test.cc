// What a camera's loop asks of streams. A fault here shows as a test that never ends.
#include <unistd.h>

#include <fstream>

#include "tests/core/stream/fixture.h"

namespace tbuf {
namespace {

using Streaming = OnEachKindOfStream;
INSTANTIATE_TEST_SUITE_P(, Streaming, each_kind_of_stream());

TEST_P(Streaming, FramesComeBackAsTheirWorkEnds) {
  struct PooledFrame {
    Bytes pixels = Bytes(64);
    Signal is_free{true};
  };
  std::array<PooledFrame, 4> pool;
  const Buffer input = create(64);
  for (int number = 0; number < 100; ++number) {
    PooledFrame& frame = pool[number % pool.size()];
    frame.is_free.take();
    std::ranges::fill(frame.pixels, number);
    const auto give_back = [&frame] { frame.is_free.give(); };
    queue_copy(TensorBuffer::wrap_host(bytes(64), frame.pixels.data(), give_back), input, stream_);
  }
  stream_.synchronize();
  EXPECT_EQ(values_of<std::uint8_t>(*input), Bytes(64, 99));
}

TEST_P(Streaming, MemoryIsFreedAsItsWorkEnds) {
  constexpr std::int64_t size = 1 << 20;
  const Buffer from = create(size);
  const Buffer to = create(size);
  from->fill_bytes(1);
  const std::uint64_t before = device_.statistics().bytes_allocated;
  for (int frame = 0; frame < 200; ++frame) {
    {
      const Buffer scratch = TensorBuffer::create(bytes(size), stream_);
      queue_copy(from, scratch, stream_);
      queue_copy(scratch, to, stream_);
    }
    until([&] { return device_.statistics().bytes_allocated == before; });
  }
  stream_.synchronize();
}

TEST_P(Streaming, CallbacksOfTwoFullStreamsQueueOnEachOther) {
  const std::array streams{stream_, Stream(device_)};
  const std::array fed{create(1), create(1)};
  const std::array echoed{create(1), create(1)};
  constexpr int count = 5000;
  std::atomic<int> echoes = 0;
  const std::uint8_t value = 5;
  const auto feed = [&](int own) {
    const auto echo = [&, other = 1 - own] {
      echoed[other]->fill_bytes(9, streams[other]);
      ++echoes;
    };
    for (int i = 0; i < count; ++i) {
      queue_copy(TensorBuffer::wrap_host(bytes(1), &value, echo), fed[own], streams[own]);
    }
  };
  {
    const std::jthread other(feed, 0);
    feed(1);
  }
  until([&] { return echoes == 2 * count; });
  for (int own : {0, 1}) {
    streams[own].synchronize();
    EXPECT_EQ(values_of<std::uint8_t>(*fed[own]), Bytes{5});
    EXPECT_EQ(values_of<std::uint8_t>(*echoed[own]), Bytes{9});
  }
}

TEST_P(Streaming, AFailedJobReleasesItsFrameToo) {
  const auto runner = Runner::create(test_ops::scaling({1}), device_);
  const float bad = std::numeric_limits<float>::quiet_NaN();
  Signal released;
  const auto job = runner->execute_async(
      {TensorBuffer::wrap_host({"x", {1}, DType::float32}, &bad, [&] { released.give(); }).get()},
      runner->get_outputs());
  released.take();
  EXPECT_REFUSED(runner->wait(job.first), device, "NaN");
}

TEST_P(Streaming, OneHalfOfAFrameDoesNotWaitForTheOther) {
  const TensorDesc half("half", {1080, 960}, DType::uint8);
  const Buffer frame =
      TensorBuffer::create({"frame", {1080, 1920}, DType::uint8}, device_, MemoryKind::device);
  const Buffer source = TensorBuffer::create(half, Device::open("cpu"));
  source->fill_bytes(1);
  const Held held(stream_);
  for (int i = 0; i < 4; ++i) queue_copy(source, frame->slice(1, 0, 960), stream_);
  const Buffer right = frame->slice(1, 960, 1920);
  TensorBuffer::copy_tensor_buffer(source.get(), right.get());
  EXPECT_EQ(right->read<std::uint8_t>(1080 * 960 - 1, 1)[0], 1);
}

// ---- A vendor's stream ----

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

// ---- Memory that is known by more than one name ----

class SharedFiles : public testing::Test {
 protected:
  /// Imports the buffer's bytes from `offset` on, as another process would.
  Buffer import(TensorBuffer& buffer, std::int64_t size, std::uint64_t offset = 0) const {
    MemoryHandle handle = buffer.export_memory(MemoryHandle::Type::memfd);
    handle.offset += offset;
    Buffer imported = TensorBuffer::import_memory(bytes(size), handle, Device::open("cpu"));
    close(static_cast<int>(handle.value));
    return imported;
  }

  const Device device_ = Device::open("cpu?shareable=1&pool=1M");
  const Stream stream_{device_};
};

TEST_F(SharedFiles, AnExportedFrameIsNeverReused) {
  Buffer frame = TensorBuffer::create(bytes(1024), stream_);
  const Buffer received = import(*frame, 1024);
  {
    const Gate gate(stream_);
    frame->fill_bytes(1, stream_);
    frame.reset();
    TensorBuffer::create(bytes(1024), stream_)->fill_bytes(2, stream_);
  }
  stream_.synchronize();
  EXPECT_EQ(values_of<std::uint8_t>(*received), Bytes(1024, 1));
}

TEST_F(SharedFiles, AnImportWaitsForTheWorkOnItsOwnBytes) {
  const Buffer file = TensorBuffer::create(bytes(8192), device_);
  file->fill_bytes(1);
  const Gate gate(stream_);
  file->slice(0, 4096, 8192)->fill_bytes(2, stream_);
  EXPECT_EQ(values_of<std::uint8_t>(*import(*file, 4096)), Bytes(4096, 1));
  const Buffer late = import(*file, 16, 5000);
  const std::jthread opener(Gate::open);
  EXPECT_EQ(values_of<std::uint8_t>(*late), Bytes(16, 2));
}

TEST_F(SharedFiles, SimSeesARaceBetweenTwoImports) {
  const Buffer file = TensorBuffer::create(bytes(64), device_);
  const Buffer one = import(*file, 64);
  const Buffer other = import(*file, 32, 32);
  const Device sim = Device::open("sim");
  const Stream first(sim), second(sim);
  one->fill_bytes(1, first);
  EXPECT_REFUSED(other->fill_bytes(2, second), hazard, "no event", "bytes [32, 64)");
}

}  // namespace
}  // namespace tbuf
