// A program of the CUDA runtime API shares pointers and streams with the library. The runtime does
// not start on the driver's double, so this needs a GPU.
#include <cuda_runtime_api.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <chrono>
#include <future>

#include "tbuf/interop/cuda.hpp"
#include "tbuf/tbuf.h"

namespace tbuf {
namespace {

using Bytes = std::vector<std::uint8_t>;

TensorDesc bytes(std::int64_t size) { return {"bytes", {1, size}, DType::uint8}; }

Bytes contents(TensorBuffer& buffer) {
  const auto values = buffer.read<std::uint8_t>();
  return {values.begin(), values.end()};
}

template <class Call>
std::optional<ErrorCode> error_of(Call call) {
  try {
    call();
  } catch (const Error& error) {
    return error.code();
  }
  return std::nullopt;
}

/// Stalls a stream until `open`, or gives up after some seconds if something waits for it.
class Gate {
 public:
  explicit Gate(cudaStream_t stream, bool may_give_up = false)
      : stream_(stream), may_give_up_(may_give_up) {
    const auto stall = [](void* self) {
      Gate& gate = *static_cast<Gate*>(self);
      gate.gave_up_ = gate.opened_.wait_for(std::chrono::seconds(3)) == std::future_status::timeout;
    };
    EXPECT_EQ(cudaLaunchHostFunc(stream, stall, this), cudaSuccess);
  }
  Gate(const Gate&) = delete;
  Gate& operator=(const Gate&) = delete;

  ~Gate() {
    opener_.set_value();
    cudaStreamSynchronize(stream_);
    EXPECT_TRUE(may_give_up_ || !gave_up_) << "something waited for the stalled stream";
  }

 private:
  cudaStream_t stream_;
  bool may_give_up_;
  std::promise<void> opener_;
  std::future<void> opened_ = opener_.get_future();
  bool gave_up_ = false;
};

class Runtime : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_STREQ(cudaGetErrorName(cudaStreamCreate(&native_)), "cudaSuccess");
    device_ = Device::open("cuda:0");
  }

  void TearDown() override {
    if (!device_) return;
    EXPECT_EQ(cudaStreamDestroy(native_), cudaSuccess);
    EXPECT_EQ(cudaGetLastError(), cudaSuccess);
  }

  cudaStream_t native_ = nullptr;
  std::optional<Device> device_;
};

TEST_F(Runtime, ItsMemoryAndItsStream) {
  void* pointer = nullptr;
  ASSERT_EQ(cudaMalloc(&pointer, 1000), cudaSuccess);
  const Stream stream = cuda::adopt_stream(*device_, native_);
  const auto theirs = cuda::wrap(bytes(1000), pointer, *device_, [=] { cudaFree(pointer); });
  const auto ours = TensorBuffer::create(bytes(1000).with_dtype(DType::float32), stream);
  cudaMemset(pointer, 1, 1000);
  {
    const Gate gate(native_);
    cudaMemsetAsync(pointer, 7, 1000, native_);
    TensorBuffer::copy_tensor_buffer(theirs.get(), ours.get(), {.mean = {2}}, stream);
    EXPECT_FALSE(stream.record().is_complete());
  }
  float last = 0;
  EXPECT_EQ(cudaMemcpy(&last, cuda::device_pointer<float>(*ours) + 999, 4, cudaMemcpyDefault),
            cudaSuccess);
  EXPECT_EQ(last, 5);
}

TEST_F(Runtime, OurMemoryAndOurStream) {
  const Stream stream(*device_);
  const auto buffer = TensorBuffer::create(bytes(8), *device_);
  buffer->fill_bytes(1, stream);
  cudaMemsetAsync(cuda::device_pointer(*buffer), 2, 3, cuda::native_stream(stream));
  stream.synchronize();
  EXPECT_EQ(contents(*buffer), (Bytes{2, 2, 2, 1, 1, 1, 1, 1}));
}

TEST_F(Runtime, TheDriverVouchesForForeignPointers) {
  for (const bool pooled : {false, true}) {
    void* pointer = nullptr;
    ASSERT_EQ(pooled ? cudaMallocAsync(&pointer, 4096, native_) : cudaMalloc(&pointer, 4096),
              cudaSuccess);
    cudaStreamSynchronize(native_);
    void* const inside = static_cast<char*>(pointer) + 96;
    EXPECT_EQ(error_of([&] { cuda::wrap(bytes(4000), inside, *device_)->fill_bytes(1); }),
              std::nullopt);
    // cuda.h does not say that the driver tells a pool's allocation from the rest of its chunk.
    EXPECT_EQ(error_of([&] { cuda::wrap(bytes(pooled ? 1L << 40 : 4001), inside, *device_); }),
              ErrorCode::out_of_range)
        << pooled;
    EXPECT_EQ(error_of([&] { cuda::wrap(bytes(4), &pointer, *device_); }),
              ErrorCode::invalid_argument);
    cudaFree(pointer);
  }
}

TEST_F(Runtime, HostMemoryIsPinnedForIt) {
  const auto type_of = [](const void* pointer) {
    cudaPointerAttributes attributes{};
    cudaPointerGetAttributes(&attributes, pointer);
    return attributes.type;
  };
  Bytes mine(100000, 4);
  const auto pin = [&](std::size_t offset, std::int64_t size) {
    const auto address = reinterpret_cast<std::uint64_t>(&mine[offset]);
    return TensorBuffer::import_memory(bytes(size), {MemoryHandle::Type::host_pointer, address},
                                       *device_);
  };
  const auto buffer = TensorBuffer::create(bytes(100000), *device_, MemoryKind::device);
  {
    auto first = pin(3, 50000);
    const auto within = pin(10, 100);
    EXPECT_EQ(error_of([&] { pin(40000, 20000); }), ErrorCode::invalid_argument);
    first.reset();
    EXPECT_EQ(type_of(&mine[10]), cudaMemoryTypeHost);
    buffer->copy_from_host(0, mine.data(), 3, 0);
    buffer->copy_from_host(0, &mine[3], 99997, 3);
  }
  EXPECT_EQ(type_of(&mine[10]), cudaMemoryTypeUnregistered);
  EXPECT_EQ(contents(*buffer), mine);
}

TEST_F(Runtime, BlockingCallsDoNotWaitForUnrelatedStreams) {
  const Stream busy = cuda::adopt_stream(*device_, native_);
  const Bytes values(20 << 20, 6);
  const auto queued = TensorBuffer::create(bytes(1 << 20), busy);
  // Pinning may wait for the whole GPU, and the first round leaves enough pinned for the second.
  for (const bool is_first : {true, false}) {
    const Gate gate(native_, is_first);
    queued->copy_from_host(0, values.data(), 1 << 20, 0, busy);
    TensorBuffer::create(bytes(20 << 20), busy);

    const auto mine = TensorBuffer::create(bytes(20 << 20), *device_, MemoryKind::device);
    const auto wide = TensorBuffer::create(bytes(100).with_dtype(DType::int16), *device_);
    mine->copy_from_host(0, values.data(), values.size(), 0);
    TensorBuffer::copy_tensor_buffer(mine->view(bytes(100)).get(), wide.get());
    EXPECT_EQ(wide->read<std::int16_t>()[99], 6);
  }
  EXPECT_TRUE(contents(*queued) == Bytes(1 << 20, 6));
}

TEST_F(Runtime, OutOfMemoryLeavesItWorking) {
  std::size_t available = 0;
  std::size_t total = 0;
  cudaMemGetInfo(&available, &total);
  const TensorDesc everything = bytes(static_cast<std::int64_t>(total) - 256);
  EXPECT_EQ(error_of([&] { TensorBuffer::create(everything, *device_, MemoryKind::device); }),
            ErrorCode::out_of_memory);
  const auto buffer = TensorBuffer::create(bytes(8), *device_);
  buffer->fill_bytes(1);
  EXPECT_EQ(contents(*buffer), Bytes(8, 1));
}

TEST_F(Runtime, IndicesPastFourGibibytes) {
  constexpr std::int64_t pixels = 1'500'000'000;
  std::size_t available = 0;
  std::size_t total = 0;
  cudaMemGetInfo(&available, &total);
  if (available < 12 * pixels)
    GTEST_SKIP() << "it takes 18 GB, and " << available << " bytes are free";
  const auto packed = TensorDesc("packed", {1, pixels, 3}, DType::uint8).with_layout("NWC");
  const auto from = TensorBuffer::create(packed, *device_, MemoryKind::device);
  from->fill_bytes(1);
  from->copy_from_host(0, Bytes{7, 8, 9}.data(), 3, 3 * pixels - 3);
  for (const TensorDesc& desc :
       {packed.with_dtype(DType::int16),
        TensorDesc("planes", {1, 3, pixels}, DType::int16).with_layout("NCW")}) {
    const auto to = TensorBuffer::create(desc, *device_, MemoryKind::device);
    TensorBuffer::copy_tensor_buffer(from.get(), to.get());
    EXPECT_EQ(to->read<std::int16_t>(3 * pixels - 1, 1)[0], 9);
    EXPECT_EQ(to->read<std::int16_t>(2 * pixels, 1)[0], 1);
  }
}

}  // namespace
}  // namespace tbuf
