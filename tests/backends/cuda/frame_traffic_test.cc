// What `preprocess` asks of the driver: its launches, and the bytes that cross the bus.
#include "tests/backends/cuda/double_fixture.h"
#include "tests/support/values.h"

namespace tbuf {
namespace {

class FrameTraffic : public OnDouble {
 protected:
  static constexpr int width = 96;
  static constexpr int height = 64;

  static std::unique_ptr<TensorBuffer> input_on(const Device& device, int batch = 1) {
    return TensorBuffer::create({"input", {batch, 3, 8, 40}, DType::float32}, device,
                                MemoryKind::device);
  }

  Frame frame_on(const Device& device, PixelFormat format = PixelFormat::nv12) const {
    return Frame::view(*holding(bytes(std::ssize(picture_)), picture_, device, MemoryKind::device),
                       format, width, height);
  }

  /// Has the CPU make the same call, on the same part of its own copy of each frame.
  void expect_hosts_result(TensorBuffer& input, const std::vector<Frame>& frames,
                           const PreprocessOptions& options = {}) const {
    const Device cpu = Device::open("cpu");
    std::vector<Frame> copies;
    copies.reserve(frames.size());
    for (const Frame& frame : frames)
      copies.push_back(frame_on(cpu, frame.format()).crop(frame.area()));
    const auto expected = input_on(cpu, static_cast<int>(frames.size()));
    preprocess(copies, *expected, options);
    EXPECT_EQ(values_of<float>(input), values_of<float>(*expected));
  }

  const Bytes picture_ = pattern(std::size_t{width} * height * 4);
};

TEST_F(FrameTraffic, AMixedBatchIsOneLaunchAndNoFrameComesDown) {
  const Device gpu = Device::open("cuda:0");
  const Stream stream(gpu);
  std::vector<Frame> frames;
  frames.reserve(54);
  for (int i = 0; i < 54; ++i) {
    frames.push_back(
        frame_on(gpu, static_cast<PixelFormat>(i % 10)).crop(i, i / 2, 30 + i % 7, 20));
  }
  const auto input = input_on(gpu, 54);
  const PreprocessOptions stages[] = {
      {.fit = Fit::letterbox, .stddev = {255}},
      {.filter = Filter::bicubic, .antialias = true, .mean = {128}}};
  for (const PreprocessOptions& options : stages) preprocess(frames, *input, options, stream);

  // The stream has now seen both normalisations.
  for (const PreprocessOptions& options : stages) {
    const Counted launches("cuLaunchKernel");
    const Counted copies("copies");
    preprocess(frames, *input, options, stream);
    stream.synchronize();
    EXPECT_EQ(*launches, 1U);
    EXPECT_EQ(*copies, 0U);
    expect_hosts_result(*input, frames, options);
  }
}

TEST_F(FrameTraffic, QueuedCallsKeepTheirOwnNormalisations) {
  const Device gpu = Device::open("cuda:0");
  const Stream stream(gpu);
  const Frame frame = frame_on(gpu);
  const float means[] = {1, 2, 3, 4, 5, 6, 7, 8, 9, 1, 10, 3, 2, 2};  // A stream keeps fewer.
  const auto inputs = input_on(gpu, std::size(means));
  {
    const Held held(stream);
    for (std::size_t i = 0; i < std::size(means); ++i) {
      preprocess({frame}, *inputs->item(i), {.mean = {means[i]}}, stream);
    }
  }
  for (std::size_t i = 0; i < std::size(means); ++i) {
    expect_hosts_result(*inputs->item(i), {frame}, {.mean = {means[i]}});
  }
}

TEST_F(FrameTraffic, AFailedLaunchLeavesNoTableBehind) {
  const Device gpu = Device::open("cuda:0");
  const Frame frame = frame_on(gpu);
  const auto input = input_on(gpu);
  cuda_double::fail_call("cuLaunchKernel", CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES);
  EXPECT_THROW(preprocess({frame}, *input), Error);
  preprocess({frame}, *input);
  expect_hosts_result(*input, {frame});
}

TEST_F(FrameTraffic, AHostFrameGoesUpAsItsOwnBytesAndOnlyWhereItIsNeeded) {
  const Device gpu = Device::open("cuda:0");
  const Frame frame = frame_on(Device::open("cpu"));
  const auto expect_upload = [&](const std::vector<Frame>& frames, int pixels,
                                 const PreprocessOptions& options = {}) {
    const auto input = input_on(gpu, static_cast<int>(frames.size()));
    const Counted copied("bytes copied");
    const Counted launches("tbuf_preprocess_pairs");
    preprocess(frames, *input, options);
    EXPECT_EQ(*copied, pixels * 3 / 2);
    EXPECT_EQ(*launches, 1U);
    expect_hosts_result(*input, frames, options);
  };
  expect_upload({frame}, width * height);
  expect_upload({frame.crop(11, 21, 19, 9)}, 20 * 10);
  expect_upload({frame.crop(0, 0, 40, 60)}, 40 * 8, {.fit = Fit::crop});
  expect_upload({frame.crop(0, 0, 8, 8), frame.crop(88, 56, 8, 8)}, 2 * 8 * 8);
  expect_upload({frame.crop(0, 0, 60, 40), frame.crop(10, 10, 60, 40)}, 70 * 50);
}

TEST_F(FrameTraffic, OnlyTheResultComesDownToAHostOutput) {
  const Frame frame = frame_on(Device::open("cuda:0"));
  const auto input = input_on(Device::open("cpu"));
  const Counted copied("bytes copied");
  preprocess({frame}, *input);
  EXPECT_EQ(*copied, input->get_tensor()->get_data_size());
  expect_hosts_result(*input, {frame});
}

TEST_F(FrameTraffic, AQueuedFrameIsReleasedOnlyOnceItsKernelHasRun) {
  const Device gpu = Device::open("cuda:0");
  const Stream stream(gpu);
  const auto decoded = holding(bytes(std::ssize(picture_)), picture_, gpu, MemoryKind::device);
  const auto input = input_on(gpu);
  int releases = 0;
  {
    const Held held(stream);
    preprocess({Frame::wrap_device(PixelFormat::yuyv, width, height,
                                   {{decoded->data_phy().first, 2 * width}}, gpu, ColorSpace::bt601,
                                   [&] { ++releases; })},
               *input, {}, stream);
    EXPECT_EQ(releases, 0);
  }
  stream.synchronize();
  EXPECT_EQ(releases, 1);
  expect_hosts_result(*input, {frame_on(gpu, PixelFormat::yuyv)});
}

TEST_F(FrameTraffic, AnIntegratedGpuReadsSharedMemoryInPlace) {
  cuda_double::set_machine({.gpus = 1, .integrated = true});
  const Device gpu = Device::open("cuda:0");
  const Frame frame = Frame::view(*holding(bytes(std::ssize(picture_)), picture_, gpu),
                                  PixelFormat::nv12, width, height);
  const auto input = input_on(gpu);
  const Counted copies("copies");
  preprocess({frame}, *input);
  EXPECT_EQ(*copies, 0U);
  expect_hosts_result(*input, {frame});
}

}  // namespace
}  // namespace tbuf
