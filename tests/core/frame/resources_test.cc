// What `preprocess` asks of the heap, of the stack and of a dma-buf's exporter.
#include <gmock/gmock.h>
#include <tbuf/tbuf.h>

#include "tests/doubles/phys/drivers.h"
#include "tests/support/allocations.h"
#include "tests/support/stack.h"
#include "tests/support/values.h"

namespace tbuf {
namespace {

std::vector<Frame> crops_of(const Frame& frame, int count) {
  std::vector<Frame> crops;
  crops.reserve(count);
  for (int i = 0; i < count; ++i) crops.push_back(frame.crop(17 * i, 9 * i, 20 + i, 61 - i));
  return crops;
}

/// Calls `visit` with a function that makes one call, for many kinds of call.
template <class Visit>
void for_each_kind_of_call(Visit visit) {
  const Device cpu = Device::open("cpu");
  const auto camera = TensorBuffer::create({"camera", {720 * 640 * 4}, DType::uint8}, cpu);
  camera->fill_bytes(100);
  const TensorDesc planes =
      TensorDesc("input", {33, 3, 40, 70}, DType::float32).with_layout("NCHW");
  const TensorDesc pixels = TensorDesc("input", {33, 40, 70, 3}, DType::int8).with_layout("NHWC");
  for (const TensorDesc& desc : {planes, pixels, pixels.with_dtype(DType::float16),
                                 planes.with_dtype(DType::int8).with_format(Format::chw4)}) {
    const auto whole = TensorBuffer::create(desc, cpu);
    const auto apart = TensorBuffer::from_items(std::array{whole.get()});
    for (const PixelFormat format : {PixelFormat::nv12, PixelFormat::yuyv, PixelFormat::bgra}) {
      const Frame frame = Frame::view(*camera, format, 640, 480);
      const std::vector<Frame> crops = crops_of(frame, 32);
      const PreprocessOptions options{
          .fit = Fit::letterbox, .antialias = format == PixelFormat::yuyv, .mean = {1, 2, 3}};
      visit([&] {
        preprocess({frame.crop(1, 1, 600, 400)}, *whole, options);
        preprocess(crops, *apart, options);
      });
    }
  }
}

TEST(FrameResources, NothingIsAllocatedOnceTheSizesHaveBeenSeen) {
  for_each_kind_of_call([](const auto& call) {
    call();
    EXPECT_EQ(allocations_in(call), 0);
  });
}

TEST(FrameResources, ASmallStackIsEnough) {
  for_each_kind_of_call([](const auto& call) { EXPECT_LT(stack_used_by(call), stack_allowed); });
}

TEST(FrameResources, ADmaBufIsReadInPlaceWithAFixedNumberOfSyncs) {
  constexpr std::size_t pitch = 704;
  const doubles::SystemTree tree;
  doubles::DmaBuf exporter(pitch * 720);
  const Device device = Device::open("phys:dmabuf");
  const auto at = [&](std::uint64_t offset) {
    const auto file = static_cast<std::uint64_t>(exporter.file.get());
    return Frame::Plane<MemoryHandle>{{MemoryHandle::Type::dma_buf, file, offset}, pitch};
  };
  const Frame frame = Frame::import_memory(PixelFormat::nv12, 640, 480, {at(0), at(pitch * 480)},
                                           device, ColorSpace::bt601_full);
  const auto input =
      TensorBuffer::create({"input", {32, 3, 8, 8}, DType::uint8}, Device::open("cpu"));
  std::uint8_t luma = 0;
  const auto syncs_for = [&](const std::vector<Frame>& frames) {
    // The camera writes behind the cache.
    std::ranges::fill(exporter.bytes.memory(), 128);
    std::ranges::fill(exporter.bytes.memory().first(pitch * 480), ++luma);
    const int before = exporter.calls;
    preprocess(frames, *input);
    EXPECT_THAT(values_of<std::uint8_t>(*input->item(frames.size() - 1)), testing::Each(luma));
    return exporter.calls - before;
  };
  // A read takes up to three calls, and there are two planes.
  EXPECT_LE(syncs_for({frame}), 6);
  EXPECT_LE(syncs_for(crops_of(frame, 32)), 6);
  EXPECT_EQ(exporter.unpaired_calls, 0);
  EXPECT_EQ(device.statistics().bytes_staged, 0);
}

}  // namespace
}  // namespace tbuf
