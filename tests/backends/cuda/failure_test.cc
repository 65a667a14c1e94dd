// Whatever the driver refuses becomes an error, and nothing leaks.
#include "tests/backends/cuda/double_fixture.h"

namespace tbuf {
namespace {

using Failures = OnDouble;

/// Reaches each of the backend's calls, and returns what came through them all.
Bytes use_everything() {
  const Device device = Device::open("cuda:0");
  const Stream stream(device);
  Bytes values = pattern(40);
  const auto desc = TensorDesc("t", {1, 40}, DType::uint8).with_layout("NC");
  const auto pinned = TensorBuffer::import_memory(
      desc, {MemoryHandle::Type::host_pointer, reinterpret_cast<std::uint64_t>(values.data())},
      device);
  const auto shared = TensorBuffer::create(desc, device);
  const auto wide = TensorBuffer::create(desc.with_dtype(DType::float32), stream);
  const auto wrapped = TensorBuffer::wrap_device(desc, shared->data_phy().first, device);
  const auto other = TensorBuffer::create(desc, Device::open("cuda:0?cache=0"), MemoryKind::device);
  other->copy_from_host(0, values.data(), 40, 0);
  other->fill_bytes(0, stream);
  other->copy_from_host(0, Bytes(40).data(), 40, 0);
  TensorBuffer::copy_tensor_buffer(pinned.get(), shared.get());
  TensorBuffer::copy_tensor_buffer(wrapped.get(), wide.get(),
                                   {.mean = std::vector<float>(values.begin(), values.end())},
                                   stream);
  stream.synchronize();
  TensorBuffer::copy_tensor_buffer(wide.get(), other.get(), {.mean = {-7}});
  return contents(*other);
}

TEST_F(Failures, AnyOneCallMayFail) {
  for (const CUresult result : {CUDA_ERROR_UNKNOWN, CUDA_ERROR_OUT_OF_MEMORY}) {
    int errors = 0;
    for (int skipped = 0;; ++skipped) {
      bool happened = false;
      {
        const Application application;
        cuda_double::fail_call("", result, skipped);
        try {
          ASSERT_EQ(use_everything(), Bytes(40, 7)) << "call " << skipped;
        } catch (const Error&) {
          ++errors;
        }
        happened = cuda_double::disarm();
      }
      ASSERT_EQ(cuda_double::live_objects(), 0U) << "call " << skipped;
      if (!happened) break;
    }
    EXPECT_GT(errors, 50);
  }
}

TEST_F(Failures, AContextThatCannotBeMadeCurrent) {
  const auto buffer = TensorBuffer::create(bytes(8), Device::open("cuda:0"), MemoryKind::device);
  cuda_double::fail_call("cuCtxPushCurrent", CUDA_ERROR_UNKNOWN);
  EXPECT_THAT([&] { buffer->fill_bytes(1); }, fails_with(ErrorCode::device, "CUDA_ERROR_UNKNOWN"));
  buffer->fill_bytes(2);
  EXPECT_EQ(contents(*buffer), Bytes(8, 2));
}

TEST_F(Failures, ALargeTransferFailsWhole) {
  const auto buffer =
      TensorBuffer::create(bytes(12 << 20), Device::open("cuda:0"), MemoryKind::device);
  const Bytes values = pattern(12 << 20);
  cuda_double::fail_call("cuMemcpyAsync", CUDA_ERROR_UNKNOWN, 7);
  EXPECT_THAT([&] { buffer->copy_from_host(0, values.data(), values.size(), 0); },
              fails_with(ErrorCode::device, "cuMemcpyAsync"));
  cuda_double::fail_call("cuMemcpyAsync", CUDA_ERROR_UNKNOWN, 7);
  EXPECT_THAT([&] { contents(*buffer); }, fails_with(ErrorCode::device, "cuMemcpyAsync"));
  buffer->copy_from_host(0, values.data(), values.size(), 0);
  EXPECT_TRUE(contents(*buffer) == values);
}

TEST_F(Failures, OutOfMemoryGivesTheNumbersAndFirstGivesUpTheCache) {
  cuda_double::set_machine({.memory = 1 << 20});
  const Device device = Device::open("cuda:0?cache=1M");
  auto most = TensorBuffer::create(bytes(768 << 10), device, MemoryKind::device);
  for (const MemoryKind kind : {MemoryKind::device, MemoryKind::shared}) {
    EXPECT_THAT(
        [&] { TensorBuffer::create(bytes(512 << 10), device, kind); },
        fails_with(ErrorCode::out_of_memory, "524288 bytes: 262144 of its 1048576 are free"));
  }
  EXPECT_THAT([&] { TensorBuffer::create(bytes(1L << 46), device, MemoryKind::host); },
              fails_with(ErrorCode::out_of_memory, "cannot pin"));
  most.reset();
  TensorBuffer::create(bytes(512 << 10), device, MemoryKind::device)->fill_bytes(1);
}

TEST_F(Failures, ALostGpuFailsEveryCallAndSparesTheOther) {
  const Device device = Device::open("cuda:0");
  const Stream stream(device);
  const auto shared = TensorBuffer::create(bytes(64), device);
  const auto queued = TensorBuffer::create(bytes(64), stream);
  const auto elsewhere = TensorBuffer::create(bytes(64), Device::open("cuda:1"));
  queued->fill_bytes(1, stream);
  cuda_double::lose_gpu(0);

  EXPECT_THAT([&] { stream.synchronize(); }, fails_with(ErrorCode::device, "ILLEGAL_ADDRESS"));
  const auto is_lost = fails_with(ErrorCode::device, "lost");
  EXPECT_THAT([&] { shared->sync_for_write(); }, is_lost);
  EXPECT_THAT([&] { TensorBuffer::create(bytes(64), device); }, is_lost);
  elsewhere->fill_bytes(2);
  EXPECT_EQ(contents(*elsewhere), Bytes(64, 2));
}

// ---- The double notices each fault that it promises to ----

using cuda_double::ExpectMisuse;
using testing::ElementsAre;
using testing::HasSubstr;
using Double = OnDouble;

TEST_F(Double, DevicePointersFaultOnTheHost) {
  const auto buffer = TensorBuffer::create(bytes(8), Device::open("cuda:0"), MemoryKind::device);
  EXPECT_DEATH(*reinterpret_cast<volatile char*>(buffer->data_phy().first) = 1, "");
}

TEST_F(Double, WorkRunsOnlyWhenSomethingWaits) {
  cuda_double::set_machine({.gpus = 1, .integrated = true});
  const Stream stream(Device::open("cuda:0"));
  const auto buffer = TensorBuffer::create(bytes(8), stream.device());
  const auto* seen = reinterpret_cast<const std::uint8_t*>(buffer->data().first);
  buffer->fill_bytes(1, stream);
  EXPECT_EQ(*seen, 0xCD);
  const ExpectMisuse misuse;
  const Held held(stream);
  stream.synchronize();
  EXPECT_EQ(*seen, 1);
  EXPECT_THAT(misuse.reports, ElementsAre(HasSubstr("held")));
}

TEST_F(Double, RefusesWrongContextsAndBadFrees) {
  const ExpectMisuse misuse;
  CUdeviceptr address = 0;
  EXPECT_EQ(cuMemAlloc(&address, 8), CUDA_ERROR_INVALID_CONTEXT);
  const Stream far(Device::open("cuda:1"));
  const Application application(0);
  EXPECT_EQ(cuStreamSynchronize(reinterpret_cast<CUstream>(far.native_handle())),
            CUDA_ERROR_INVALID_HANDLE);
  cuMemAlloc(&address, 8);
  EXPECT_EQ(cuMemFree(address + 1), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(cuMemFree(address), CUDA_SUCCESS);
  EXPECT_EQ(cuMemFree(address), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(misuse.reports.size(), 4U);
}

TEST_F(Double, NoticesMemoryUsedBeforeItsStreamAllocatesIt) {
  const ExpectMisuse misuse;
  const Stream stream(Device::open("cuda:0"));
  const auto buffer = TensorBuffer::create(bytes(8), stream);
  const Application application;
  Bytes seen(8);
  cuMemcpyAsync(reinterpret_cast<CUdeviceptr>(seen.data()), buffer->data_phy().first, 8, nullptr);
  EXPECT_THAT(misuse.reports, ElementsAre(HasSubstr("before its stream")));
}

TEST_F(Double, NoticesAKernelOutOfBounds) {
  const ExpectMisuse misuse;
  const Application application;
  CUdeviceptr address = 0;
  cuMemAlloc(&address, 8);
  const auto buffer = TensorBuffer::wrap_device(bytes(8), address, Device::open("cuda:0"));
  cuMemFree(address);
  EXPECT_THAT([&] { buffer->fill_bytes(1); }, fails_with(ErrorCode::device, "ILLEGAL_ADDRESS"));
  EXPECT_THAT(misuse.reports, ElementsAre(HasSubstr("freed or out of bounds")));
}

TEST_F(Double, NoticesALeak) {
  const ExpectMisuse misuse;
  {
    const Application application;
    CUevent event = nullptr;
    cuEventCreate(&event, 0);
  }
  EXPECT_THAT(misuse.reports, ElementsAre(HasSubstr("1 objects outlive")));
}

}  // namespace
}  // namespace tbuf
