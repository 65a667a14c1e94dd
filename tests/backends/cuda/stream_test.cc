// Streams, events and stream-ordered memory, on the double.
#include <thread>

#include "tbuf/interop/cuda.hpp"
#include "tests/backends/cuda/double_fixture.h"

namespace tbuf {
namespace {

using Streams = OnDouble;

TEST_F(Streams, AnotherStreamSeesALateFillWithNoWaitOnTheHost) {
  for (const char* uri : {"cuda:0", "cuda:1"}) {
    const Stream first(Device::open("cuda:0"));
    const Stream second(Device::open(uri));
    const auto filled = TensorBuffer::create(bytes(64), first);
    const auto copy = TensorBuffer::create(bytes(64), second);
    {
      const Held held(first);
      filled->fill_bytes(9, first);
      second.wait(first.record());
      TensorBuffer::copy_tensor_buffer(filled.get(), copy.get(), {}, second);
      EXPECT_FALSE(second.record().is_complete());
    }
    EXPECT_EQ(contents(*copy), Bytes(64, 9));
  }
}

TEST_F(Streams, BlockingCallsDoNotWaitForUnrelatedStreams) {
  const Device device = Device::open("cuda:0");
  const Stream busy(device);
  const Bytes values = pattern(3 << 20);
  const auto queued = TensorBuffer::create(bytes(3 << 20), busy);
  {
    const Held held(busy);
    queued->copy_from_host(0, values.data(), values.size(), 0, busy);
    TensorBuffer::create(bytes(5 << 20), busy);

    const auto mine = TensorBuffer::create(bytes(5 << 20), device, MemoryKind::device);
    const auto wide = TensorBuffer::create(bytes(100).with_dtype(DType::int16), device);
    mine->copy_from_host(0, pattern(5 << 20).data(), 5 << 20, 0);
    TensorBuffer::copy_tensor_buffer(mine->view(bytes(100)).get(), wide.get());
    EXPECT_EQ(wide->read<std::int16_t>()[99], 100);
  }
  EXPECT_TRUE(contents(*queued) == values);
}

TEST_F(Streams, SmallPageableUploadsShareASlot) {
  const Stream stream(Device::open("cuda:0"));
  const Bytes values = pattern(3 << 20);
  const auto buffer = TensorBuffer::create(bytes(3 << 20), stream);
  {
    const Held held(stream);
    std::size_t done = 0;
    for (std::size_t count = 0; done < values.size(); ++count) {
      const std::size_t size =
          std::min<std::size_t>(count < 500 ? 4 : 99'999, values.size() - done);
      buffer->copy_from_host(0, &values[done], size, done, stream);
      done += size;
    }
  }
  EXPECT_TRUE(contents(*buffer) == values);
}

TEST_F(Streams, ExportedMemoryIsFreedBehindTheWorkOfEveryStream) {
  for (const bool records_contexts : {false, true}) {
    cuda_double::set_machine({.records_contexts = records_contexts});
    const Application application;
    const Device device = Device::open("cuda:0?cache=0");
    const Stream consumer(device);
    const auto seen = TensorBuffer::create(bytes(8), device, MemoryKind::device);
    auto lent = TensorBuffer::create(bytes(8), device, MemoryKind::device);
    lent->fill_bytes(5);
    cuMemcpyAsync(seen->data_phy().first, lent->export_memory(MemoryHandle::Type::native).value, 8,
                  cuda::native_stream(consumer));
    const Counted waits("cuCtxSynchronize");
    {
      std::optional<Held> held;
      if (records_contexts) held.emplace(consumer);
      lent.reset();
    }
    EXPECT_EQ(*waits, records_contexts ? 0U : 1U);
    consumer.synchronize();
    EXPECT_EQ(contents(*seen), Bytes(8, 5));
  }
}

TEST_F(Streams, AQueuedConversionKeepsItsOwnTables) {
  const Stream stream(Device::open("cuda:0"));
  // Its memory then comes through another handle to the GPU, which outlives the stream's.
  const Device other = Device::open("cuda:0?cache=2M");
  const auto desc = TensorDesc("t", {1, 40}, DType::float32).with_layout("NC");
  const auto from = TensorBuffer::create(desc, other, MemoryKind::device);
  const auto first = TensorBuffer::create(desc, other, MemoryKind::device);
  const auto second = TensorBuffer::create(desc, other, MemoryKind::device);
  {
    const Held held(stream);
    from->fill_bytes(0, stream);
    for (TensorBuffer* to : {first.get(), second.get()}) {
      CopyOptions options{.mean = std::vector<float>(40)};
      options.mean[39] = to == first.get() ? 1 : 2;
      TensorBuffer::copy_tensor_buffer(from.get(), to, options, stream);
    }
  }
  EXPECT_EQ(first->read<float>()[39], -1);
  EXPECT_EQ(second->read<float>()[39], -2);
}

TEST_F(Streams, ALoopOfConversionsAllocatesItsTablesOnce) {
  cuda_double::set_machine({.has_pools = false});
  const Stream stream(Device::open("cuda:0"));
  const auto desc = TensorDesc("t", {1, 40}, DType::float32).with_layout("NC");
  const auto from = TensorBuffer::create(desc, stream);
  const auto to = TensorBuffer::create(desc, stream);
  CopyOptions options{.mean = std::vector<float>(40)};
  options.mean[0] = 1;
  const Held held(stream);
  const Counted allocations("cuMemAlloc");
  for (int round = 0; round < 5; ++round) {
    TensorBuffer::copy_tensor_buffer(from.get(), to.get(), options, stream);
  }
  EXPECT_EQ(*allocations, 1U);
}

TEST_F(Streams, MemoryFreedOnAStreamIsReusedOnlyThere) {
  const Device device = Device::open("cuda:0");
  const Stream stream(device);
  const std::uint64_t freed = TensorBuffer::create(bytes(64), stream)->data_phy().first;
  EXPECT_NE(TensorBuffer::create(bytes(64), Stream(device))->data_phy().first, freed);
  EXPECT_NE(TensorBuffer::create(bytes(64), device, MemoryKind::device)->data_phy().first, freed);
  EXPECT_EQ(TensorBuffer::create(bytes(64), stream)->data_phy().first, freed);
}

TEST_F(Streams, MemoryIsFreedBehindTheCallersOwnWork) {
  for (const bool has_pools : {true, false}) {
    cuda_double::set_machine({.has_pools = has_pools});
    const Application application;
    const Device device = Device::open("cuda:0?cache=0");
    const Stream stream(device);
    const auto result = TensorBuffer::create(bytes(64), device, MemoryKind::device);
    auto temporary = TensorBuffer::create(bytes(64), stream);
    temporary->fill_bytes(5, stream);
    cuMemcpyAsync(result->data_phy().first, temporary->data_phy().first, 64,
                  cuda::native_stream(stream));
    temporary.reset();
    stream.synchronize();
    EXPECT_EQ(contents(*result), Bytes(64, 5));
  }
}

TEST_F(Streams, AdoptingLeavesTheStreamToItsOwner) {
  const Application application(1);
  const Device device = Device::open("cuda:1");
  CUstream mine = nullptr;
  cuStreamCreate(&mine, CU_STREAM_NON_BLOCKING);
  for (CUstream native : {mine, CUstream{}, CU_STREAM_LEGACY}) {
    const Stream stream = cuda::adopt_stream(device, native);
    EXPECT_EQ(cuda::native_stream(stream), native);
    const auto buffer = TensorBuffer::create(bytes(8), device, MemoryKind::device);
    buffer->fill_bytes(3, stream);
    Bytes seen(8);
    cuMemcpyAsync(reinterpret_cast<CUdeviceptr>(seen.data()), buffer->data_phy().first, 8, native);
    EXPECT_EQ(seen, Bytes(8, 3));
  }
  EXPECT_THAT([&] { cuda::adopt_stream(Device::open("cuda:0"), mine); },
              fails_with(ErrorCode::invalid_argument, "its own GPU"));
  EXPECT_THAT([&] { cuda::adopt_stream(device, CU_STREAM_PER_THREAD); },
              fails_with(ErrorCode::invalid_argument, "cudaStreamPerThread"));
  EXPECT_EQ(cuStreamDestroy(mine), CUDA_SUCCESS);
}

TEST_F(Streams, AJobOnForeignAddressesThatLieApartOnlyQueues) {
  // The label is 1 if the first pixel is above 0.
  std::vector<std::int8_t> weights(784);
  weights[0] = 1;
  Fields fields;
  fields.set("hidden_weights", weights).set("hidden_bias", 0).set("shift", std::int64_t{0});
  fields.set("output_weights", std::vector<std::int8_t>{0, 1})
      .set("output_bias", std::vector{0, 0});
  const TensorDesc desc("images", {2, 784}, DType::int8);
  const Stream stream(Device::open("cuda:1"));
  const auto runner = Runner::create({{desc}, {{Op("classifier", fields), {"images"}, {"labels"}}}},
                                     stream.device());

  const auto dark = TensorBuffer::create(bytes(784), stream);
  const auto bright = TensorBuffer::create(bytes(784), stream);
  const std::uint64_t addresses[] = {bright->data_phy().first, dark->data_phy().first};
  const auto images =
      TensorBuffer::create_unowned_device_tensor_buffer(&desc, addresses, 2, stream.device());
  TensorBuffer* const labels = runner->get_outputs()[0];
  const Counted copied("bytes copied");
  // The first job of a shape waits for its stream.
  runner->wait(runner->execute_async({images.get()}, {labels}, stream).first);
  {
    const Held held(stream);
    dark->fill_bytes(0, stream);
    bright->fill_bytes(9, stream);
    runner->execute_async({images.get()}, {labels}, stream);
  }
  EXPECT_EQ(runner->wait(-1), 0);
  EXPECT_EQ(*copied, 0U);
  EXPECT_EQ(contents(*labels), (Bytes{1, 0, 0, 0, 0, 0, 0, 0}));
}

TEST_F(Streams, ThreadsShareADevice) {
  const Device device = Device::open("cuda:0?cache=16K");
  std::vector<std::jthread> threads;
  threads.reserve(4);
  for (std::uint8_t value = 0; value < 4; ++value) {
    threads.emplace_back([&device, value] {
      for (int size = 100; size < 6000; size += 100) {
        const Stream stream(device);
        const Bytes mine(size, value);
        const auto queued = TensorBuffer::create(bytes(size), stream);
        const auto shared = TensorBuffer::create(bytes(size), device);
        queued->copy_from_host(0, mine.data(), size, 0, stream);
        TensorBuffer::copy_tensor_buffer(queued.get(), shared.get());
        ASSERT_TRUE(contents(*shared) == mine);
      }
    });
  }
}

}  // namespace
}  // namespace tbuf
