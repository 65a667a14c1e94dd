// <tbuf/interop/opencv.hpp> on the real OpenCV.
#include "tbuf/interop/opencv.hpp"

#include <opencv2/imgproc.hpp>

#include "tests/interop/pictures.h"

namespace tbuf {
namespace {

using testing::ElementsAre;

cv::Mat random_mat(int rows, int columns, int type, int low = 0, int high = 256) {
  cv::Mat mat(rows, columns, type);
  cv::RNG(7).fill(mat, cv::RNG::UNIFORM, low, high);
  return mat;
}

/// The most by which a frame differs from what OpenCV makes of the same Mat.
double distance(const Frame& frame, const cv::Mat& mat, int to_rgb) {
  cv::Mat theirs;
  cv::cvtColor(mat, theirs, to_rgb);
  const cv::Mat ours(theirs.size(), CV_8UC3);
  preprocess({frame}, *tensor_from_opencv(ours));
  return cv::norm(ours, theirs, cv::NORM_INF);
}

TEST(OpenCv, ARegionIsAFrameWhereItLies) {
  for (const auto& [type, to_rgb] : {std::pair{CV_8UC1, cv::COLOR_GRAY2RGB},
                                     {CV_8UC3, cv::COLOR_BGR2RGB},
                                     {CV_8UC4, cv::COLOR_BGRA2RGB}}) {
    for (const cv::Rect region :
         {cv::Rect(0, 0, 40, 30), {3, 5, 37, 25}, {39, 0, 1, 30}, {1, 29, 9, 1}}) {
      const cv::Mat mat = random_mat(30, 40, type)(region);
      const Frame frame = frame_from_opencv(mat);
      EXPECT_EQ(first_byte(frame), mat.data);
      EXPECT_EQ(distance(frame, mat, to_rgb), 0) << frame.to_string();
    }
  }
}

TEST(OpenCv, YuvLiesAsCvtColorHasIt) {
  const std::tuple<PixelFormat, int, int> formats[] = {
      {PixelFormat::nv12, CV_8UC1, cv::COLOR_YUV2RGB_NV12},
      {PixelFormat::nv21, CV_8UC1, cv::COLOR_YUV2RGB_NV21},
      {PixelFormat::i420, CV_8UC1, cv::COLOR_YUV2RGB_I420},
      {PixelFormat::yuyv, CV_8UC2, cv::COLOR_YUV2RGB_YUY2},
      {PixelFormat::uyvy, CV_8UC2, cv::COLOR_YUV2RGB_UYVY}};
  for (const auto& [format, type, to_rgb] : formats) {
    const cv::Mat mat =
        random_mat(27, 40, type, 16, 236).colRange(0, format == PixelFormat::i420 ? 40 : 22);
    EXPECT_LE(distance(frame_from_opencv(mat, format), mat, to_rgb), 1) << to_string(format);
  }
  EXPECT_EQ(
      frame_from_opencv(cv::Mat(3, 2, CV_8UC1), PixelFormat::nv12, ColorSpace::bt709).to_string(),
      "nv12 2x2, bt709");
}

TEST(OpenCv, AMatOfAnyDepthGoesToATensorAndBack) {
  const std::pair<int, DType> depths[] = {{CV_8U, DType::uint8},    {CV_8S, DType::int8},
                                          {CV_16U, DType::uint16},  {CV_16S, DType::int16},
                                          {CV_32S, DType::int32},   {CV_16F, DType::float16},
                                          {CV_32F, DType::float32}, {CV_64F, DType::float64}};
  for (const auto& [depth, dtype] : depths) {
    for (const int channels : {1, 3, 7}) {
      const cv::Mat mat = cv::Mat(8, 9, CV_MAKETYPE(depth, channels))(cv::Rect(1, 2, 5, 4));
      const auto tensor = tensor_from_opencv(mat);
      EXPECT_EQ(tensor->get_tensor()->get_dtype(), dtype);
      EXPECT_EQ(tensor->get_tensor()->get_element_num(), 20 * channels);
      const cv::Mat back = to_opencv(*tensor);
      EXPECT_EQ(std::tuple(back.data, back.type(), back.size(), back.step[0]),
                std::tuple(mat.data, mat.type(), mat.size(), mat.step[0]));
    }
  }
}

TEST(OpenCv, WritingARegionLeavesTheRestOfItsMat) {
  cv::Mat whole(6, 8, CV_32FC1, cv::Scalar(1));
  const cv::Mat gray(2, 2, CV_8UC1, cv::Scalar(5));
  preprocess({frame_from_opencv(gray)}, *tensor_from_opencv(whole(cv::Rect(1, 2, 3, 2)), "HW"));
  EXPECT_EQ(cv::sum(whole)[0], 42 + 6 * 5);
  EXPECT_EQ(whole.at<float>(3, 3), 5);
}

TEST(OpenCv, ABlobHasPlanes) {
  const cv::Mat blob(std::vector{1, 3, 2, 4}, CV_32F);
  const auto tensor = tensor_from_opencv(blob);
  preprocess({frame_from_opencv(cv::Mat(5, 5, CV_8UC3, cv::Scalar(1, 2, 3)))}, *tensor);
  const cv::Mat back = to_opencv(*tensor);
  EXPECT_EQ(back.size, blob.size);
  EXPECT_THAT((std::array{*back.ptr<float>(0, 0, 1), *back.ptr<float>(0, 2, 1)}),
              ElementsAre(3, 1));
}

TEST(OpenCv, AMatOfSharedMemoryShowsQueuedWorkAndOutlivesItsBuffer) {
  const Device sim = Device::open("sim");
  const cv::Mat image = random_mat(6, 8, CV_8UC3);
  auto buffer = TensorBuffer::create(
      TensorDesc("input", {1, 6, 8, 3}, DType::uint8).with_layout("NHWC"), sim);
  const Stream stream(sim);
  preprocess({frame_from_opencv(image)}, *buffer, {.order = ChannelOrder::bgr}, stream);
  cv::Mat row = to_opencv(*buffer).row(2);
  EXPECT_EQ(reinterpret_cast<std::uint64_t>(row.data), buffer->data({0, 2, 0, 0}).first);
  buffer.reset();
  EXPECT_EQ(cv::norm(row, image.row(2), cv::NORM_INF), 0);
  EXPECT_GT(sim.statistics().bytes_allocated, 0U);
  row.create(50, 50, CV_8UC1);
  EXPECT_EQ(sim.statistics().bytes_allocated, 0U);
}

TEST(OpenCv, ACropOfAFrameIsARegion) {
  const cv::Mat image = random_mat(6, 8, CV_8UC3);
  const cv::Mat region = to_opencv(frame_from_opencv(image).crop(1, 2, 3, 4));
  EXPECT_EQ(region.data, image.ptr(2, 1));
  EXPECT_EQ(std::pair(region.size(), region.type()), std::pair(cv::Size(3, 4), CV_8UC3));

  const Frame nv12 = frame_from_opencv(cv::Mat(6, 8, CV_8UC1), PixelFormat::nv12);
  EXPECT_EQ(to_opencv(*nv12.plane(1)).type(), CV_8UC2);
  EXPECT_REFUSED(to_opencv(nv12), unsupported, "nv12", "plane(i)");
  const Frame yuyv = frame_from_opencv(cv::Mat(6, 8, CV_8UC2), PixelFormat::yuyv);
  EXPECT_REFUSED(to_opencv(yuyv.crop(1, 0, 2, 2)), unsupported, "pair of pixels");
}

TEST(OpenCv, MatsAreHeldUntilQueuedWorkHasEnded) {
  const cv::Mat from = random_mat(6, 8, CV_8UC3);
  const cv::Mat to(6, 8, CV_8UC3);
  const auto references = [&] { return std::array{from.u->refcount, to.u->refcount}; };
  PausedStream paused;
  preprocess({frame_from_opencv(from, PixelFormat::rgb)}, *tensor_from_opencv(to), {},
             paused.stream);
  EXPECT_THAT(references(), ElementsAre(2, 2));
  paused.finish();
  EXPECT_THAT(references(), ElementsAre(1, 1));
  EXPECT_EQ(cv::norm(from, to, cv::NORM_INF), 0);
}

TEST(OpenCv, AMatThatOwnsNothingIsWaitedFor) {
  Bytes bytes = noise(6 * 8 * 3);
  const Bytes original = bytes;
  const auto rgb = rgb_buffer(8, 6);
  PausedStream paused;
  auto queued = std::async(std::launch::async, [&] {
    preprocess({frame_from_opencv(cv::Mat(6, 8, CV_8UC3, bytes.data()), PixelFormat::rgb)}, *rgb,
               {}, paused.stream);
    std::ranges::fill(bytes, 0);
  });
  EXPECT_EQ(queued.wait_for(std::chrono::milliseconds(50)), std::future_status::timeout);
  paused.finish();
  queued.get();
  EXPECT_EQ(values_of<std::uint8_t>(*rgb), original);
}

TEST(OpenCv, WhatDoesNotFitIsRefusedByName) {
  EXPECT_REFUSED(frame_from_opencv({}), invalid_argument, "empty");
  EXPECT_REFUSED(tensor_from_opencv({}), invalid_argument, "empty");
  EXPECT_REFUSED(frame_from_opencv(cv::Mat(2, 3, CV_16UC1)), unsupported, "CV_16UC1 [2, 3]");
  EXPECT_REFUSED(frame_from_opencv(cv::Mat(2, 2, CV_8UC2)), invalid_argument, "yuyv or uyvy");
  EXPECT_REFUSED(frame_from_opencv(cv::Mat(2, 2, CV_8UC3), PixelFormat::nv12), invalid_argument,
                 "CV_8UC3", "nv12", "CV_8UC1");
  EXPECT_REFUSED(frame_from_opencv(cv::Mat(4, 2, CV_8UC1), PixelFormat::nv12), invalid_argument,
                 "rows in threes");
  EXPECT_REFUSED(frame_from_opencv(cv::Mat(6, 8, CV_8UC1).colRange(0, 4), PixelFormat::i420),
                 unsupported, "gaps");

  const Device sim = Device::open("sim");
  const TensorDesc desc("t", {4, 6}, DType::float32);
  const auto buffer = TensorBuffer::create(desc, sim);
  EXPECT_REFUSED(to_opencv(*buffer->view(desc.with_dtype(DType::bfloat16))), unsupported,
                 "bfloat16");
  EXPECT_REFUSED(to_opencv(*buffer->transpose()), unsupported, "strides");
  EXPECT_REFUSED(to_opencv(*buffer->slice(1, 0, 6, 2)), unsupported, "strides");
  EXPECT_REFUSED(to_opencv(*TensorBuffer::create(desc, sim, MemoryKind::device)), unsupported,
                 "device memory");
  EXPECT_TRUE(to_opencv(*buffer->slice(0, 0, 0)).empty());
}

}  // namespace
}  // namespace tbuf
