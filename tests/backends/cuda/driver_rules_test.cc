// What cuda.h says of pools, pointers, contexts and modules, and a hasty reading would miss.
#include "tests/backends/cuda/double_fixture.h"

namespace tbuf {
namespace {

using DriverRules = OnDouble;

// ---- Pools ----

TEST_F(DriverRules, MemoryPastThePoolsLimitComesFromCuMemAlloc) {
  cuda_double::set_machine({.memory = 6 << 20, .pool_limit = 2 << 20});
  const Stream stream(Device::open("cuda:0?cache=0"));
  const Counted plain("cuMemAlloc");
  const auto first = TensorBuffer::create(bytes(2 << 20), stream);
  EXPECT_EQ(*plain, 0U);
  const auto second = TensorBuffer::create(bytes(2 << 20), stream.device(), MemoryKind::device);
  {
    const auto third = TensorBuffer::create(bytes(2 << 20), stream);
    EXPECT_EQ(*plain, 2U);
    EXPECT_THAT([&] { TensorBuffer::create(bytes(1), stream); },
                fails_with(ErrorCode::out_of_memory, "0 of its 6291456 are free"));
    third->fill_bytes(3, stream);
    TensorBuffer::copy_tensor_buffer(third.get(), second.get(), {}, stream);
  }
  EXPECT_TRUE(contents(*second) == Bytes(2 << 20, 3));
}

TEST_F(DriverRules, ThePoolKeepsItsFreeBytesHoweverMuchIsLive) {
  const Device device = Device::open("cuda:0?cache=1M&pool=0");
  const auto growths_for = [&](std::int64_t size) {
    const Counted growths("pool growths");
    for (int round = 0; round < 5; ++round) {
      TensorBuffer::create(bytes(size), device, MemoryKind::device);
    }
    return *growths;
  };
  const auto weights = TensorBuffer::create(bytes(4 << 20), device, MemoryKind::device);
  EXPECT_EQ(growths_for(1 << 20), 1U);
  EXPECT_EQ(growths_for(2 << 20), 5U) << "it kept more than the cache's size";
}

// ---- Pointers ----

TEST_F(DriverRules, AReservedRangeIsWrappedOnlyWhereItIsMapped) {
  const Application application;
  const Device device = Device::open("cuda:0");
  const CUdeviceptr base = cuda_double::reserve_and_map(500, {{0, 100}, {100, 100}, {300, 100}});
  const auto wrap = [&](std::uint64_t offset, std::int64_t size) {
    TensorBuffer::wrap_device(bytes(size), base + offset, device);
  };
  wrap(50, 150);
  wrap(300, 100);
  EXPECT_THAT([&] { wrap(50, 350); }, fails_with(ErrorCode::out_of_range, "has 150 mapped"));
  EXPECT_THAT([&] { wrap(300, 101); }, fails_with(ErrorCode::out_of_range, "has 100 mapped"));
  EXPECT_THAT([&] { wrap(200, 1); }, fails_with(ErrorCode::out_of_range, "has 0 mapped"));
  cuMemFree(base);
}

TEST_F(DriverRules, ARegisteredHostAddressIsTranslated) {
  const Application application;
  const Device device = Device::open("cuda:0");
  Bytes mine(100);
  cuMemHostRegister(mine.data(), 90, CU_MEMHOSTREGISTER_DEVICEMAP);
  const auto address = reinterpret_cast<std::uint64_t>(&mine[10]);
  {
    const auto wrapped = TensorBuffer::wrap_device(bytes(80), address, device);
    wrapped->fill_bytes(7);
    EXPECT_NE(wrapped->data_phy().first, address);
    EXPECT_EQ(std::ranges::count(mine, 7), 80);
    EXPECT_EQ(mine[10], 7);
  }
  EXPECT_THAT([&] { TensorBuffer::wrap_device(bytes(81), address, device); },
              fails_with(ErrorCode::out_of_range, "only some of them are pinned"));
  cuMemHostUnregister(mine.data());
}

TEST_F(DriverRules, TheDoubleNoticesAQuestionAboutMemoryThatWasFreedToAPool) {
  const Device device = Device::open("cuda:0?cache=0");
  const std::uint64_t freed =
      TensorBuffer::create(bytes(8), device, MemoryKind::device)->data_phy().first;
  const cuda_double::ExpectMisuse misuse;
  EXPECT_THROW(TensorBuffer::wrap_device(bytes(8), freed, device), Error);
  EXPECT_THAT(misuse.reports, testing::ElementsAre(testing::HasSubstr("freed to a pool")));
}

// ---- Contexts and modules ----

TEST_F(DriverRules, TheKernelsAreLoadedOnceThoughNoDeviceIsHeld) {
  const auto use = [] {
    const auto buffer = TensorBuffer::create(bytes(8), Device::open("cuda:0"), MemoryKind::device);
    buffer->fill_bytes(1);
    EXPECT_EQ(contents(*buffer), Bytes(8, 1));
  };
  use();
  const Counted loads("cuModuleLoadData");
  for (int call = 0; call < 4; ++call) use();
  EXPECT_EQ(*loads, 0U);

  cuDevicePrimaryCtxReset(0);
  use();
  EXPECT_GT(*loads, 0U);
  cuDevicePrimaryCtxRelease(0);  // A reset leaves the reference that the old kernels had.
}

TEST_F(DriverRules, MachineCodeLoadsOnAnOlderDriverAndPtxDoesNot) {
  constexpr int oldest = CUDA_VERSION / 1000 * 1000;
  const Counted compilations("compilations of PTX");
  for (const int capability : {75, 80, 86, 87, 89, 90}) {
    cuda_double::set_machine({.compute_capability = capability, .driver_version = oldest});
    Device::open("cuda:0");
  }
  EXPECT_EQ(*compilations, 0U);

  cuda_double::set_machine({.compute_capability = 200});
  Device::open("cuda:0");
  EXPECT_GT(*compilations, 0U);
  // A driver that is too old for the toolkit's PTX can be had only with a later minor version.
  cuda_double::fail_call("cuModuleLoadData", CUDA_ERROR_UNSUPPORTED_PTX_VERSION);
  EXPECT_THAT([] { Device::open("cuda:1"); },
              fails_with(ErrorCode::unavailable, "no machine code for Test double 1, sm_200"));
}

// ---- Shared memory ----

TEST_F(DriverRules, TheUriSaysWhetherSharedMemoryIsMirrored) {
  const auto is_mapped = [](const char* uri) {
    const auto buffer = TensorBuffer::create(bytes(8), Device::open(uri));
    return buffer->data().first == buffer->data_phy().first;
  };
  EXPECT_FALSE(is_mapped("cuda:0"));
  EXPECT_TRUE(is_mapped("cuda:0?mirror=0"));
  cuda_double::set_machine({.gpus = 1, .integrated = true});
  EXPECT_TRUE(is_mapped("cuda:0"));
  EXPECT_FALSE(is_mapped("cuda:0?mirror=1"));
}

TEST_F(DriverRules, CopiesOfMappedMemoryOnlyQueue) {
  cuda_double::set_machine({.gpus = 1, .integrated = true});
  const Device device = Device::open("cuda:0");
  const Stream stream(device);
  for (const std::int64_t size : {1, 4, 1001, 4096}) {
    const Bytes values = pattern(size);
    const auto first = TensorBuffer::create(bytes(size), device);
    const auto second = TensorBuffer::create(bytes(size), device);
    const auto pinned = TensorBuffer::create(bytes(size), device, MemoryKind::host);
    {
      const Held held(stream);
      first->copy_from_host(0, values.data(), size, 0, stream);
      TensorBuffer::copy_tensor_buffer(first.get(), second.get(), {}, stream);
      TensorBuffer::copy_tensor_buffer(second.get(), pinned.get(), {}, stream);
    }
    EXPECT_EQ(contents(*pinned), values);
  }
}

}  // namespace
}  // namespace tbuf
