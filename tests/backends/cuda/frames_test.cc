// The kernels of `preprocess`, bit for bit. It runs on a GPU as it does on the double.
#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "tbuf/tbuf.h"
#include "tests/core/frame/on_device.h"
#include "tests/support/values.h"

namespace tbuf {
namespace {

using Bytes = std::vector<std::uint8_t>;

constexpr const char* gpu_uri = "cuda:0?cache=0";  // So that allocations end where tensors do.

TEST(Cases, FramesAndOutputOnTheGpu) {
  EXPECT_TRUE(frame_cases::cases_hold({gpu_uri, gpu_uri, gpu_uri}, 360));
}

TEST(Cases, FramesOnTheHost) {
  EXPECT_TRUE(frame_cases::cases_hold({"", gpu_uri, gpu_uri}, 180, 1000));
}

TEST(Cases, OutputOnTheHost) {
  EXPECT_TRUE(frame_cases::cases_hold({gpu_uri, "", gpu_uri}, 90, 2000));
}

/// Holds the GPU to the CPU on sizes that the random cases do not reach.
class Tiles : public testing::Test {
 protected:
  /// Returns whether the GPU did the work. The frames are `count` crops of one picture of noise.
  bool expect_same(PixelFormat format, int width, int height, const TensorDesc& output,
                   const PreprocessOptions& options, int count = 1) {
    Bytes noise(std::size_t{4} * width * height);
    std::ranges::generate(noise, std::minstd_rand(width));
    std::vector<Bytes> results;
    bool came_down = false;
    for (const Device& device : {Device::open("cpu"), gpu_}) {
      const auto picture = holding({"picture", {std::ssize(noise)}, DType::uint8}, noise, device,
                                   MemoryKind::device);
      const Frame frame = Frame::view(*picture, format, width, height);
      std::vector<Frame> crops;
      crops.reserve(count);
      for (int i = 0; i < count; ++i) crops.push_back(frame.crop(i, i / 2, width - i, height - i));
      const auto to = TensorBuffer::create(output, device, MemoryKind::device);
      const std::uint64_t downloaded = gpu_.statistics().bytes_to_host;
      preprocess(crops, *to, options);
      came_down = gpu_.statistics().bytes_to_host != downloaded;
      Bytes& stored = results.emplace_back(output.get_data_size());
      to->copy_to_host(0, stored.data(), stored.size(), 0);
    }
    EXPECT_TRUE(results[0] == results[1])
        << width << "x" << height << " into " << output.to_string();
    return !came_down;
  }

  static TensorDesc planes(int width, int height, DType dtype = DType::uint8, int batch = 1) {
    return TensorDesc("input", {batch, 3, height, width}, dtype).with_layout("NCHW");
  }

  const Device gpu_ = Device::open(gpu_uri);
};

TEST_F(Tiles, OutputsEndOnEitherSideOfATilesEdge) {
  for (const int side : {31, 32, 33, 97}) {
    const TensorDesc pixels =
        TensorDesc("input", {1, side, 130 - side, 3}, DType::float16).with_layout("NHWC");
    for (const TensorDesc& output : {pixels, planes(side, 130 - side, DType::float64)}) {
      EXPECT_TRUE(expect_same(PixelFormat::nv12, 151, 43, output,
                              {.fit = Fit::letterbox, .pad = {1, 2, 3}, .stddev = {255}}));
    }
  }
}

TEST_F(Tiles, EveryVectorisedFormat) {
  for (int format = 1; format <= 6; ++format) {
    EXPECT_TRUE(expect_same(PixelFormat::yuyv, 50, 20,
                            planes(37, 9, DType::int8).with_format(static_cast<Format>(format)),
                            {}));
  }
}

TEST_F(Tiles, WideFiltersTakeSmallerTiles) {
  const PreprocessOptions wide{.filter = Filter::bicubic, .antialias = true};
  // Each pair is the largest shrinking that a tile size has room for, and the first that it has
  // not.
  for (const int length : {16 * 35, 16 * 35 + 1, 128 * 35, 128 * 35 + 1}) {
    EXPECT_TRUE(expect_same(PixelFormat::i420, length, 3, planes(35, 2), wide));
    EXPECT_TRUE(expect_same(PixelFormat::bgra, 3, length, planes(2, 35), wide));
  }
  EXPECT_TRUE(expect_same(PixelFormat::gray, 512 * 9, 1, planes(9, 1), wide));
  EXPECT_FALSE(expect_same(PixelFormat::gray, 512 * 9 + 1, 1, planes(9, 1), wide));
}

// Pitches of whole words let a wide filter work in bands. The widths lie round the most that a band
// of 32 columns, and one of 16, has room for.
TEST_F(Tiles, BandsOfEveryFormat) {
  for (int format = 0; format <= static_cast<int>(PixelFormat::bgra); ++format) {
    for (const int width : {24, 248, 328, 496, 920, 1000}) {
      const PreprocessOptions options = width % 16 == 0 || width == 24
                                            ? PreprocessOptions{.filter = Filter::bicubic}
                                            : PreprocessOptions{.antialias = true};
      EXPECT_TRUE(expect_same(static_cast<PixelFormat>(format), width, 12,
                              planes(35, 9, DType::uint8, 2), options, 2));
    }
    const TensorDesc luma = TensorDesc("input", {1, 1, 70, 70}, DType::uint8).with_layout("NCHW");
    for (const auto& [width, height] : {std::pair(16, 200), std::pair(200, 16)}) {
      EXPECT_TRUE(expect_same(static_cast<PixelFormat>(format), width, height, luma,
                              {.fit = Fit::letterbox, .antialias = true}));
    }
  }
}

// The double's GPU is full with a few tiles, and a real one with the larger batch.
TEST_F(Tiles, WorkThatFillsTheGpuTakesLargerTiles) {
  const int count = gpu_.description().find("double") != std::string::npos ? 2 : 200;
  EXPECT_TRUE(expect_same(PixelFormat::nv12, 400, 210, planes(129, 191, DType::int8, count),
                          {.fit = Fit::letterbox, .pad = 7}, count));
}

TEST_F(Tiles, TheLongestSides) {
  EXPECT_TRUE(expect_same(PixelFormat::gray, 65536, 1, planes(65535, 1), {}));
  EXPECT_TRUE(expect_same(PixelFormat::gray, 1, 1, planes(1, 65536), {.fit = Fit::letterbox}));
}

TEST_F(Tiles, MoreFramesThanALaunchCarries) {
  for (const int count : {54, 55, 130}) {
    EXPECT_TRUE(
        expect_same(PixelFormat::nv21, 140, 135, planes(5, 4, DType::float32, count), {}, count));
  }
}

}  // namespace
}  // namespace tbuf
