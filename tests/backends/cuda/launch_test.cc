// How work is cut into launches, and how wide their accesses are.
#include <array>
#include <set>

#include "backends/cuda/step_parts.h"
#include "tests/backends/cuda/double_fixture.h"

namespace tbuf {
namespace {

class Launches : public OnDouble {
 protected:
  /// The sizes of the accesses that move a tensor's bytes to another layout.
  static std::set<std::size_t> access_sizes(DType dtype, std::int64_t channels, std::int64_t pixels,
                                            bool to_planes) {
    const Device device = Device::open("cuda:0");
    auto from =
        TensorBuffer::create(TensorDesc("t", {2, channels, pixels}, dtype).with_layout("NCW"),
                             device, MemoryKind::device);
    auto to = TensorBuffer::create(TensorDesc("t", {2, pixels, channels}, dtype).with_layout("NWC"),
                                   device, MemoryKind::device);
    if (to_planes) std::swap(from, to);
    std::set<std::size_t> sizes;
    cuda_double::run_launches_with([&](const cuda_double::Launch& launch) {
      for (unsigned block = 0; block < launch.blocks; ++block) {
        launch.run_block(block, [&](CUdeviceptr, auto bytes) { sizes.insert(bytes.size()); });
      }
    });
    TensorBuffer::copy_tensor_buffer(from.get(), to.get());
    cuda_double::run_launches_with(nullptr);
    return sizes;
  }
};

TEST_F(Launches, AlignedBytesMoveSixteenAtATime) {
  for (const DType dtype : {DType::int8, DType::float16, DType::float32}) {
    for (const std::int64_t channels : {3, 4, 8, 48, 64}) {
      for (const bool to_planes : {false, true}) {
        EXPECT_THAT(access_sizes(dtype, channels, 1040, to_planes), testing::ElementsAre(16))
            << to_string(dtype) << ", " << channels << " channels";
      }
    }
  }
}

TEST_F(Launches, OnlyTheSideThatIsLessAlignedMovesFourAtATime) {
  EXPECT_THAT(access_sizes(DType::int8, 64, 196, true), testing::ElementsAre(4, 16));
}

TEST_F(Launches, AFilterAndAPitchChooseTheKernelOfAFrame) {
  const Device device = Device::open("cuda:0");
  const auto picture = TensorBuffer::create(bytes(8000), device, MemoryKind::device);
  const auto output = TensorBuffer::create(
      TensorDesc("t", {1, 3, 2, 32}, DType::uint8).with_layout("NCHW"), device, MemoryKind::device);
  const auto runs = [&](const char* kernel, int width, const PreprocessOptions& options) {
    const Counted launches(kernel);
    preprocess({Frame::view(*picture, PixelFormat::nv12, width, 4)}, *output, options);
    return *launches == 1;
  };
  EXPECT_TRUE(runs("tbuf_preprocess_pairs", 400, {}));
  EXPECT_TRUE(runs("tbuf_preprocess_bands", 400, {.filter = Filter::bicubic}));
  EXPECT_TRUE(runs("tbuf_preprocess_bands", 27 * 32, {.antialias = true}));
  EXPECT_TRUE(runs("tbuf_preprocess_windows", 28 * 32, {.antialias = true}));
  EXPECT_TRUE(runs("tbuf_preprocess_windows", 402, {.antialias = true}));
  EXPECT_TRUE(runs("tbuf_preprocess_windows", 400, {.filter = Filter::bicubic, .antialias = true}));
}

TEST(StepParts, HoldEachElementOnce) {
  tbuf_conversion step{
      .rank = 3, .sizes = {3, 5, 7}, .from = {40, {100, -7, 1}}, .to = {2, {35, 7, 1}}};
  step.dequantize.index = {1, {1, 0, 0}};
  step.normalize.index = {2, {0, 1, 0}};
  step.quantize.index = {3, {0, 0, 1}};
  const auto places = [&](std::int64_t limit) {
    std::vector<std::array<std::int64_t, 5>> all;
    cuda::each_part(step, limit, [&](const tbuf_conversion& part) {
      EXPECT_LE(convert::element_count(part), limit);
      for (std::int64_t i = 0; i < convert::element_count(part); ++i) {
        const convert::Place at = convert::locate(part, i);
        all.push_back({at.from, at.to, at.dequantize, at.normalize, at.quantize});
      }
    });
    return all;
  };
  const auto whole = places(105);
  ASSERT_EQ(whole.size(), 105U);
  for (const std::int64_t limit : {1, 6, 7, 20, 35, 71, 104})
    EXPECT_EQ(places(limit), whole) << limit;
}

}  // namespace
}  // namespace tbuf
