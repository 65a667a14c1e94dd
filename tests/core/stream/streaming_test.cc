// What a camera's loop asks of streams. A fault here shows as a test that never ends.
#include <unistd.h>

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

/// A frame whose release callback begins, and then goes on for as long as a wrong wait would need
/// to return.
class SlowlyReleased {
 public:
  Buffer wrap() {
    return TensorBuffer::wrap_host({"x", {1}, DType::float32}, &value_, [this] {
      has_begun.give();
      std::this_thread::sleep_for(std::chrono::milliseconds(30));
      is_released = true;
    });
  }

  Signal has_begun;
  std::atomic<bool> is_released = false;

 private:
  const float value_ = 1;
};

TEST_P(Streaming, EveryKindOfWaitFindsTheFrameReleased) {
  const TensorDesc desc("x", {1}, DType::float32);
  const Buffer first = TensorBuffer::create(desc, device_, MemoryKind::device);
  const Buffer second = TensorBuffer::create(desc, device_, MemoryKind::device);
  const Stream other(device_);
  const std::vector<std::function<void()>> waits{
      [&] { EXPECT_EQ(values_of<float>(*first), Floats{1}); },
      [&] { other.wait(stream_.record()), other.synchronize(); },
      [&] {
        other.wait(stream_.record());
        queue_copy(first, second, other);
        EXPECT_EQ(values_of<float>(*second), Floats{1});
      },
  };
  for (std::size_t kind = 0; kind < waits.size(); ++kind) {
    SlowlyReleased frame;
    {
      const Held held(stream_);
      queue_copy(frame.wrap(), first, stream_);
    }
    frame.has_begun.take();
    waits[kind]();
    EXPECT_TRUE(frame.is_released) << "wait " << kind;
    stream_.synchronize();
  }
}

TEST(Jobs, AWaitFindsTheFrameReleasedThoughLaterJobsHaveBeenQueued) {
  const auto runner = Runner::create(test_ops::scaling({1}), Device::open("cpu"));
  SlowlyReleased frame;
  witness.may_run = false;
  const auto job = runner->execute_async({frame.wrap().get()}, runner->get_outputs());
  witness.let_run();
  frame.has_begun.take();
  const Buffer next = holding({"x", {1}, DType::float32}, Floats{2}, Device::open("cpu"));
  runner->execute_async({next.get()}, runner->get_outputs());
  runner->wait(job.first);
  EXPECT_TRUE(frame.is_released);
  runner->wait(-1);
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
