// Devices, memory kinds and foreign memory, on the double.
#include <cstring>

#include "tbuf/interop/cuda.hpp"
#include "tests/backends/cuda/double_fixture.h"
#include "tests/conformance/conforms.h"

namespace tbuf {
namespace {

using Memory = OnDouble;
using Location = TensorBuffer::location_t;

std::unique_ptr<TensorBuffer> pin(void* host, std::int64_t size, const Device& device) {
  return TensorBuffer::import_memory(
      bytes(size), {MemoryHandle::Type::host_pointer, reinterpret_cast<std::uint64_t>(host)},
      device);
}

TEST_F(Memory, DevicesAreListedAndNamed) {
  const std::vector<DeviceInfo> all = devices();
  const auto second = std::ranges::find(all, "cuda:1", &DeviceInfo::uri);
  ASSERT_NE(second, all.end());
  EXPECT_EQ(second->description, "Test double 1, sm_87, 2048 MiB");
  EXPECT_EQ(cuda_double::live_objects(), 0U) << "listing made a context";
  EXPECT_EQ(Device::open("auto").uri(), "cuda:0");
  EXPECT_EQ(Device::open("cuda"), Device::open("cuda:00"));
  EXPECT_THAT([] { Device::open("cuda:2"); }, fails_with(ErrorCode::unavailable, "no GPU 2"));
  EXPECT_THAT([] { Device::open("cuda:0?cache=lots"); },
              fails_with(ErrorCode::invalid_argument, "lots"));
}

TEST_F(Memory, AnOldGpuIsUnavailableWithTheReason) {
  cuda_double::set_machine({.compute_capability = 61});
  EXPECT_THAT([] { Device::open("cuda:0"); }, fails_with(ErrorCode::unavailable, "is 6.1"));
  EXPECT_EQ(Device::open("auto").uri(), "cpu");
}

TEST_F(Memory, SharedMemoryMovesOnlyTheRangeThatIsSynced) {
  const auto buffer = TensorBuffer::create(bytes(4096), Device::open("cuda:0"));
  buffer->fill_bytes(1);
  std::memset(reinterpret_cast<void*>(buffer->data().first), 2, 4096);
  const Counted copied("bytes copied");
  buffer->sync_for_write(60, 10);
  EXPECT_EQ(*copied, 10U);
  Bytes expected(4096, 1);
  std::fill_n(expected.begin() + 60, 10, 2);
  EXPECT_EQ(contents(*buffer), expected);
}

TEST_F(Memory, SharedMemoryOfAnIntegratedGpuIsNeverCopied) {
  cuda_double::set_machine({.gpus = 1, .integrated = true});
  const Device device = Device::open("cuda:0");
  const Stream stream(device);
  const Counted copied("bytes copied");
  Bytes mine = pattern(64);
  const auto imported = pin(mine.data(), 64, device);
  const auto made = TensorBuffer::create(bytes(64).with_dtype(DType::float32), device);
  TensorBuffer::copy_tensor_buffer(imported.get(), made.get(), {}, stream);
  EXPECT_EQ(made->read<float>()[63], 64);
  EXPECT_EQ(made->data().first, made->data_phy().first);
  EXPECT_EQ(imported->get_location(), Location::HOST_PHY);
  EXPECT_EQ(*copied, 0U);
}

TEST_F(Memory, SeveralGpusLeaveTheCallersContextCurrent) {
  for (const auto& [has_peer_access, has_pools] :
       {std::pair{true, true}, {true, false}, {false, true}}) {
    cuda_double::set_machine({.has_pools = has_pools, .has_peer_access = has_peer_access});
    const Application application(0);
    const Counted copies(has_peer_access ? "direct peer copies" : "peer copies through the host");
    {
      const auto far = TensorBuffer::create(bytes(999), Device::open("cuda:1"), MemoryKind::device);
      const auto near =
          TensorBuffer::create(bytes(999), Device::open("cuda:0"), MemoryKind::device);
      EXPECT_EQ(far->get_location(), Location::DEVICE_1);
      far->copy_from_host(0, pattern(999).data(), 999, 0);
      TensorBuffer::copy_tensor_buffer(far.get(), near.get());
      EXPECT_EQ(contents(*near), pattern(999));
    }
    CUcontext current = nullptr;
    cuCtxGetCurrent(&current);
    EXPECT_EQ(current, application.context);
    EXPECT_EQ(*copies, 1U);
  }
}

TEST_F(Memory, AThreadWithNoContextIsLeftWithNone) {
  TensorBuffer::create(bytes(8), Device::open("cuda:1"))->fill_bytes(1);
  CUcontext current = nullptr;
  cuCtxGetCurrent(&current);
  EXPECT_EQ(current, nullptr);
}

TEST_F(Memory, AForeignPointerIsCheckedWithTheDriver) {
  const Application application(1);
  const Device device = Device::open("cuda:1");
  CUdeviceptr address = 0;
  cuMemAlloc(&address, 100);
  auto* const pointer = reinterpret_cast<std::uint8_t*>(address);
  {
    const auto part = cuda::wrap(bytes(90), pointer + 10, device);
    part->fill_bytes(7);
    EXPECT_EQ(contents(*part), Bytes(90, 7));
    EXPECT_EQ(cuda::device_pointer<std::uint8_t>(*part), pointer + 10);
    EXPECT_THAT([&] { cuda::device_pointer<float>(*part); },
                fails_with(ErrorCode::invalid_argument, "float32"));
    EXPECT_THAT([&] { part->copy_from_host(0, pointer, 4, 0); },
                fails_with(ErrorCode::invalid_argument, "is a GPU's"));
  }
  EXPECT_THAT([&] { cuda::wrap(bytes(91), pointer + 10, device); },
              fails_with(ErrorCode::out_of_range, "has 90"));
  EXPECT_THAT([&] { cuda::wrap(bytes(4), pointer, Device::open("cuda:0")); },
              fails_with(ErrorCode::invalid_argument, "is on cuda:1"));
  EXPECT_THAT([&] { cuda::wrap(bytes(4), pointer, Device::open("cpu")); },
              fails_with(ErrorCode::invalid_argument, "not cpu"));
  EXPECT_THAT([&] { cuda::wrap(bytes(4), &address, device); },
              fails_with(ErrorCode::invalid_argument, "wrap_host"));
  EXPECT_EQ(cuMemFree(address), CUDA_SUCCESS);
  EXPECT_THAT([&] { cuda::wrap(bytes(4), pointer, device); },
              fails_with(ErrorCode::invalid_argument, "freed"));
}

TEST_F(Memory, PinsWithinOneRangeShareItsRegistration) {
  const Device device = Device::open("cuda:1");
  Bytes mine = pattern(9000);
  const Counted registered("cuMemHostRegister");
  const Counted unregistered("cuMemHostUnregister");
  auto whole = pin(mine.data(), 8000, Device::open("cuda:0"));
  auto part = pin(&mine[100], 200, device);
  EXPECT_EQ(*registered, 1U);
  EXPECT_THAT([&] { pin(&mine[7000], 2000, device); },
              fails_with(ErrorCode::invalid_argument, "pinned already"));
  whole.reset();
  EXPECT_EQ(*unregistered, 0U);

  // One copy that is pinned, and one that runs on into pageable memory.
  const auto buffer = TensorBuffer::create(bytes(9000), device, MemoryKind::device);
  const Counted rings("cuMemHostAlloc");
  buffer->copy_from_host(0, mine.data(), 8000, 0);
  EXPECT_EQ(*rings, 0U);
  buffer->copy_from_host(0, &mine[7000], 2000, 7000);
  EXPECT_EQ(contents(*buffer), mine);
  part.reset();
  EXPECT_EQ(*unregistered, 1U);
}

TEST_F(Memory, PageableMemoryGoesThroughTheRing) {
  const Device device = Device::open("cuda:0");
  const Counted pageable("pageable copies");
  for (const std::int64_t size : {1, 1 << 20, (5 << 20) + 1, (19 << 20) + 3}) {
    const Bytes values = pattern(size);
    const auto buffer = TensorBuffer::create(bytes(size), device, MemoryKind::device);
    buffer->copy_from_host(0, values.data(), size, 0);
    EXPECT_TRUE(contents(*buffer) == values) << size;
  }
  EXPECT_EQ(*pageable, 0U);
}

TEST_F(Memory, FreedMemoryIsKeptUpToTheCachesSize) {
  const Device device = Device::open("cuda:0?cache=1M");
  const Counted allocations("cuMemAllocFromPoolAsync");
  const Counted pins("cuMemHostAlloc");
  for (int round = 0; round < 10; ++round) TensorBuffer::create(bytes(1000), device);
  EXPECT_EQ(*allocations, 1U);
  EXPECT_EQ(*pins, 1U);
  for (int size = 1; size < 200; ++size)
    TensorBuffer::create(bytes(size << 13), device, MemoryKind::device);
  EXPECT_LE(cuda_double::bytes_in_use(0), 1U << 20);

  TensorBuffer::create(bytes(1000), Device::open("cuda:1?cache=0"));
  EXPECT_EQ(cuda_double::bytes_in_use(1), 0U);
}

TEST_F(Memory, TheNarrowerSideOfAConversionCrossesTheBus) {
  const auto frame = TensorDesc("frame", {1, 8, 8, 3}, DType::uint8).with_layout("NHWC");
  const auto planes = TensorDesc("planes", {1, 3, 8, 8}, DType::float32).with_layout("NCHW");
  const Bytes pixels = pattern(192);
  const auto input = TensorBuffer::create(planes, Device::open("cuda:0"), MemoryKind::device);
  const Counted copied("bytes copied");
  TensorBuffer::copy_tensor_buffer(TensorBuffer::wrap_host(frame, pixels.data()).get(),
                                   input.get());
  EXPECT_EQ(*copied, 192U);
  EXPECT_EQ(input->read<float>()[64], 2);
}

TEST_F(Memory, PixelsGoUpAsTheyAreAndBothSidesOfSharedMemoryGetTheResult) {
  const Bytes pixels = pattern(224 * 224 * 3);
  const auto image = TensorBuffer::wrap_host(
      TensorDesc("image", {1, 224, 224, 3}, DType::uint8).with_layout("NHWC"), pixels.data());
  const auto planes = TensorDesc("input", {1, 3, 224, 224}, DType::float32).with_layout("NCHW");
  const auto input = TensorBuffer::create(planes, Device::open("cuda:0"));
  const auto expected = TensorBuffer::create(planes, Device::open("cpu"));
  const Counted copied("bytes copied");
  for (TensorBuffer* to : {input.get(), expected.get()}) {
    TensorBuffer::copy_tensor_buffer(image.get(), to, {.mean = {127.5}, .stddev = {127.5}});
  }
  EXPECT_EQ(*copied, pixels.size());
  const auto* const host_side = reinterpret_cast<const std::uint8_t*>(input->data().first);
  EXPECT_TRUE(Bytes(host_side, host_side + planes.get_data_size()) == contents(*expected));
  EXPECT_TRUE(contents(*input) == contents(*expected));
}

TEST_F(Memory, ManyScalesGoUpOnceAndNotInLaunches) {
  const Stream stream(Device::open("cuda:0"));
  std::vector<float> scales(32'000);
  std::iota(scales.begin(), scales.end(), 1.0F);
  const TensorDesc desc("logits", {32'000, 4}, DType::int8);
  const auto from =
      TensorBuffer::create(desc.with_quantization(Quantization::affine(scales, {}, 0)), stream);
  from->fill_bytes(2, stream);
  // The first takes a fast kernel, whose table fills a slot and a half, and the second the general.
  for (const auto& [dtype, slots] : {std::pair{DType::float32, 2U}, {DType::float64, 1U}}) {
    const auto to = TensorBuffer::create(desc.with_dtype(dtype), stream);
    {
      const Held held(stream);
      const Counted launches("cuLaunchKernel");
      const Counted copies("copies");
      for (int call = 0; call < 3; ++call) {
        TensorBuffer::copy_tensor_buffer(from.get(), to.get(), {}, stream);
      }
      EXPECT_EQ(*launches, 3U);
      EXPECT_EQ(*copies, slots);
    }
    EXPECT_EQ(dtype == DType::float32 ? to->read<float>()[127'999] : to->read<double>()[127'999],
              64'000);
  }
}

TEST_F(Memory, CommonConversionsTakeTheFastKernels) {
  const Device device = Device::open("cuda:0");
  struct Case {
    const char* kernel;
    std::int64_t channels, pixels;
    std::string from, to;
    bool reversed = false;
    DType dtype = DType::float16;
  };
  for (const Case& each :
       std::vector<Case>{{"tbuf_convert_runs", 3, 4096, "NCW", "NCW", true},
                         {"tbuf_convert_pixels", 3, 72, "NWC", "NCW", true},
                         {"tbuf_convert_pixels", 3, 72, "NCW", "NWC", true},
                         {"tbuf_convert_pixels", 3, 72, "NWC", "NWC", true},
                         {"tbuf_convert_pixels", 3, 72, "NWC", "NWC"},
                         {"tbuf_convert_squares", 4, 72, "NWC", "NCW", true},
                         {"tbuf_convert_squares", 64, 72, "NCW", "NWC"},
                         {"tbuf_convert_rows", 3, 71, "NCW", "NCW", true},
                         {"tbuf_convert_mixed_rows", 3, 71, "NWC", "NWC"},
                         {"tbuf_convert_tiles", 3, 71, "NWC", "NCW", true},
                         {"tbuf_convert_mixed_tiles", 3, 71, "NCW", "NWC"},
                         {"tbuf_convert_mixed_tiles", 3, 71, "NWC", "NWC", true},
                         {"tbuf_convert_general", 3, 72, "NWC", "NCW", false, DType::float64}}) {
    const auto tensor = [&](DType dtype, const std::string& layout) {
      std::vector<std::int64_t> shape{2, each.channels, each.pixels};
      if (layout == "NWC") std::swap(shape[1], shape[2]);
      return TensorBuffer::create(TensorDesc("t", shape, dtype).with_layout(layout), device,
                                  MemoryKind::device);
    };
    CopyOptions options{.mean = std::vector<float>(each.channels),
                        .reverse_channels = each.reversed};
    options.mean[0] = 1;
    const Counted launches(each.kernel);
    TensorBuffer::copy_tensor_buffer(tensor(DType::uint8, each.from).get(),
                                     tensor(each.dtype, each.to).get(), options);
    EXPECT_EQ(*launches, 1U) << each.kernel << ": " << each.from << " to " << each.to;
  }
  const Counted launches("tbuf_cast_wide");
  TensorBuffer::copy_tensor_buffer(
      TensorBuffer::create(bytes(8).with_dtype(DType::int64), device).get(),
      TensorBuffer::create(bytes(8).with_dtype(DType::int32), device).get());
  EXPECT_EQ(*launches, 1U);
}

TEST_F(Memory, EveryKindOfMachineConforms) {
  const std::vector<std::string> descriptors{"dma-buf", "memfd"};
  for (const cuda_double::Machine& machine :
       {cuda_double::Machine{}, {.gpus = 1, .integrated = true}, {.has_pools = false}}) {
    cuda_double::set_machine(machine);
    EXPECT_TRUE(conformance::conforms(Device::open("cuda:" + std::to_string(machine.gpus - 1)),
                                      descriptors));
  }
  EXPECT_TRUE(conformance::conforms(Device::open("cuda:0?cache=0&pool=16M"), descriptors));
}

}  // namespace
}  // namespace tbuf
