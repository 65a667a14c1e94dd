// What a streaming program needs of a CUDA stream: release callbacks that come by themselves, and
// waits for the host that only queue.
#include <atomic>
#include <future>
#include <latch>
#include <semaphore>
#include <thread>

#include "tbuf/interop/cuda.hpp"
#include "tests/backends/cuda/double_fixture.h"

namespace tbuf {
namespace {

using Streaming = OnDouble;

/// Long enough for any machine. Only a test that is about to fail waits for it.
constexpr std::chrono::seconds patience{60};

TEST_F(Streaming, APoolOfFourFramesComesBackAsItsWorkEnds) {
  std::array<Bytes, 4> frames;
  std::array<std::counting_semaphore<>, 4> is_free{
      std::counting_semaphore<>(1), std::counting_semaphore<>(1), std::counting_semaphore<>(1),
      std::counting_semaphore<>(1)};
  const Stream stream(Device::open("cuda:0"));
  const auto all = TensorBuffer::create(TensorDesc("all", {20, 64}, DType::uint8), stream);
  for (std::uint8_t number = 0; number < 20; ++number) {
    ASSERT_TRUE(is_free[number % 4].try_acquire_for(patience)) << "frame " << +number;
    frames[number % 4].assign(64, number);
    const auto frame = TensorBuffer::wrap_host(bytes(64), frames[number % 4].data(),
                                               [&, number] { is_free[number % 4].release(); });
    TensorBuffer::copy_tensor_buffer(frame.get(), all->item(number).get(), {}, stream);
  }
  for (auto& frame : is_free) ASSERT_TRUE(frame.try_acquire_for(patience));
  for (std::uint8_t number = 0; number < 20; ++number) {
    EXPECT_EQ(contents(*all->item(number)), Bytes(64, number));
  }
}

TEST_F(Streaming, ReleaseCallbacksOfTwoStreamsQueueOnEachOther) {
  constexpr int copies = 5000;
  const Device device = Device::open("cuda:0");
  const std::array streams{Stream(device), Stream(device)};
  const auto on = [&](int side) { return TensorBuffer::create(bytes(8), streams[side]); };
  const std::array targets{on(0), on(1)};
  const std::array marks{on(0), on(1)};
  const auto source = TensorBuffer::create(bytes(8), device, MemoryKind::device);
  source->fill_bytes(5);
  std::latch released(2 * copies);
  const auto feed = [&](int side) {
    const auto release = [&, side] {
      marks[1 - side]->fill_bytes(1 + side, streams[1 - side]);
      released.count_down();
    };
    for (int copy = 0; copy < copies; ++copy) {
      const auto frame =
          TensorBuffer::wrap_device(bytes(8), source->data_phy().first, device, release);
      TensorBuffer::copy_tensor_buffer(frame.get(), targets[side].get(), {}, streams[side]);
    }
  };
  {
    const std::jthread first(feed, 0);
    const std::jthread second(feed, 1);
  }
  released.wait();
  for (const int side : {0, 1}) {
    streams[side].synchronize();
    EXPECT_EQ(contents(*targets[side]), Bytes(8, 5));
    EXPECT_EQ(contents(*marks[side]), Bytes(8, 2 - side));
  }
}

/// A buffer whose queued read keeps a `cpu` stream busy until the test lets it give its bytes.
class SlowSource : public TensorBuffer {
 public:
  SlowSource() : TensorBuffer(bytes(64), location_t::DEVICE_0) {}

  std::promise<void> may_finish;

 private:
  ItemAddress locate_item(std::size_t /*item*/) override { return {.device = 0x1000}; }

  void read_item(std::size_t /*item*/, std::size_t /*offset*/, std::span<std::byte> to) override {
    EXPECT_EQ(finishing_.wait_for(patience), std::future_status::ready) << "a call blocked";
    std::ranges::fill(to, std::byte{7});
  }

  std::shared_future<void> finishing_ = may_finish.get_future().share();
};

/// A `cpu` stream that is about to fill pinned memory, and a CUDA stream that is to wait for that.
class WaitsForTheHost : public OnDouble {
 protected:
  struct Scene {
    Scene() { pinned->fill_bytes(0); }

    /// The work's release callback queues on `vendor`.
    void start_host_work(const Stream& vendor) {
      const auto target = TensorBuffer::wrap_host(
          bytes(64), reinterpret_cast<void*>(pinned->data().first), [this, vendor] {
            mark->fill_bytes(1, vendor);
            called_back.set_value();
          });
      TensorBuffer::copy_tensor_buffer(&source, target.get(), {}, cpu);
    }

    void finish(const Stream& vendor) {
      source.may_finish.set_value();
      ASSERT_EQ(called_back.get_future().wait_for(patience), std::future_status::ready);
      vendor.synchronize();
      EXPECT_EQ(contents(*result), Bytes(64, 7));
      EXPECT_EQ(contents(*mark), Bytes(64, 1));
    }

    const Application application;
    const Device device = Device::open("cuda:0");
    std::promise<void> called_back;
    SlowSource source;
    const std::unique_ptr<TensorBuffer> pinned =
        TensorBuffer::create(bytes(64), device, MemoryKind::host);
    const std::unique_ptr<TensorBuffer> result =
        TensorBuffer::create(bytes(64), device, MemoryKind::device);
    const std::unique_ptr<TensorBuffer> mark =
        TensorBuffer::create(bytes(64), device, MemoryKind::device);
    const Stream cpu{Device::open("cpu")};
  };
};

TEST_F(WaitsForTheHost, AnAdoptedStreamIsHeldSoTheApplicationsOwnWorkWaitsToo) {
  Scene scene;
  CUstream native = nullptr;
  cuStreamCreate(&native, CU_STREAM_NON_BLOCKING);
  {
    const Stream vendor = cuda::adopt_stream(scene.device, native);
    const Counted holds("cuStreamWaitValue32");
    scene.start_host_work(vendor);
    vendor.wait(scene.cpu.record());
    EXPECT_EQ(*holds, 1U);
    cuMemcpyAsync(scene.result->data_phy().first, scene.pinned->data().first, 64, native);
    const Event copied = vendor.record();
    for (int poll = 0; poll < 300; ++poll) ASSERT_FALSE(copied.is_complete());
    scene.finish(vendor);
  }
  cuStreamDestroy(native);
}

TEST_F(WaitsForTheHost, AStreamOfTheLibrarysOwnNeedsNoHold) {
  Scene scene;
  const Stream vendor(scene.device);
  const Counted holds("cuStreamWaitValue32");
  scene.start_host_work(vendor);
  vendor.wait(scene.cpu.record());
  TensorBuffer::copy_tensor_buffer(scene.pinned.get(), scene.result.get(), {}, vendor);
  EXPECT_FALSE(vendor.record().is_complete());
  scene.finish(vendor);
  EXPECT_EQ(*holds, 0U);
}

TEST_F(WaitsForTheHost, WhereTheDriverCannotHoldAStreamTheCallerWaits) {
  cuda_double::set_machine({.has_stream_waits = false});
  Scene scene;
  const Stream vendor = cuda::adopt_stream(scene.device, CU_STREAM_LEGACY);
  const Counted holds("cuStreamWaitValue32");
  Bytes host(64);
  scene.source.copy_to_host(0, host.data(), host.size(), 0, scene.cpu);
  const std::jthread finisher([&](const std::stop_token& stop) {
    while (*holds == 0 && !stop.stop_requested()) std::this_thread::yield();
    scene.source.may_finish.set_value();
  });
  vendor.wait(scene.cpu.record());
  EXPECT_EQ(host, Bytes(64, 7));
}

TEST_F(WaitsForTheHost, TheDoubleBlocksAStreamUntilItsWordIsWritten) {
  const Scene scene;
  const std::atomic_ref word(*reinterpret_cast<std::uint32_t*>(scene.pinned->data().first));
  word = UINT32_MAX;
  cuStreamWaitValue32(nullptr, scene.pinned->data().first, 1, CU_STREAM_WAIT_VALUE_GEQ);
  const Counted waits("cuStreamSynchronize");
  const std::jthread writer([&] {
    while (*waits == 0) std::this_thread::yield();
    word = 2;
  });
  cuStreamSynchronize(nullptr);
  EXPECT_EQ(word, 2U);
}

}  // namespace
}  // namespace tbuf
