// `preprocess` beside OpenCV and libyuv. Every contender reuses its buffers, and fills its padding
// only once where it can. frames_report.py times Pillow.
#include <libyuv.h>
#include <tbuf/tbuf.h>

#include <cmath>
#include <cstring>
#include <opencv2/dnn.hpp>
#include <opencv2/imgproc.hpp>
#include <random>

#include "benchmarks/race.h"

namespace tbuf::bench {
namespace {

using Buffer = std::shared_ptr<TensorBuffer>;

constexpr int pad = 114;
// These are near ImageNet's. A scale that only takes 128 from each level would be quicker.
constexpr float mean = 114.5F;
constexpr float stddev = 57.6F;
constexpr float int8_scale = 0.021F;

Buffer on_host(const TensorDesc& desc) { return TensorBuffer::create(desc, Device::open("cpu")); }

std::uint8_t* bytes_of(const Buffer& buffer) {
  return reinterpret_cast<std::uint8_t*>(buffer->data().first);
}

Buffer model_input(DType dtype, int batch, int side) {
  if (dtype == DType::float32) {
    return on_host(TensorDesc("input", {batch, 3, side, side}, dtype).with_layout("NCHW"));
  }
  return on_host(TensorDesc("input", {batch, side, side, 3}, dtype)
                     .with_layout("NHWC")
                     .with_quantization(Quantization::affine(int8_scale)));
}

/// Slow waves of pale colour, on which the peers' different filters give nearly the same picture.
Buffer waves(int rows, int row_size) {
  Buffer buffer = on_host({"frame", {rows, row_size}, DType::uint8});
  std::uint8_t* next = bytes_of(buffer);
  std::vector<double> across(row_size);
  for (int x = 0; x < row_size; ++x) across[x] = 128 + 20 * std::sin(x / 90.0);
  for (int y = 0; y < rows; ++y) {
    const double down = 15 * std::sin(y / 70.0);
    for (const double level : across) *next++ = static_cast<std::uint8_t>(level + down);
  }
  return buffer;
}

/// OpenCV's way from resized pictures to a model's input. Only floats can go to `blobFromImages`.
void finish_with_opencv(const std::vector<cv::Mat>& pictures, const Buffer& input) {
  const int side = pictures[0].rows;
  if (input->get_tensor()->get_dtype() == DType::float32) {
    const std::array sizes{static_cast<int>(pictures.size()), 3, side, side};
    cv::Mat blob(4, sizes.data(), CV_32F, bytes_of(input));
    return cv::dnn::blobFromImages(pictures, blob, 1 / stddev, {}, cv::Scalar::all(mean));
  }
  for (std::size_t i = 0; i < pictures.size(); ++i) {
    cv::Mat item(side, side, CV_8SC3, bytes_of(input) + i * side * side * 3);
    pictures[i].convertTo(item, CV_8S, 1 / stddev / int8_scale, -mean / stddev / int8_scale);
  }
}

/// Runs each contender once, and throws unless all leave nearly the same levels in `input`.
void require_agreement(const std::vector<Contender>& contenders, const Buffer& input) {
  constexpr float tolerance = 10 / stddev;  // libyuv's scaler loses a few levels of chroma.
  const Buffer seen = on_host(input->get_tensor()->with_dtype(DType::float32));
  std::vector<float> first;
  for (const Contender& contender : contenders) {
    input->fill_bytes(0x7F);
    contender.run();
    TensorBuffer::copy_tensor_buffer(input.get(), seen.get());
    const Access<const float> values = seen->read<float>();
    if (first.empty()) first.assign(values.begin(), values.end());
    for (std::size_t i = 0; i < first.size(); ++i) {
      if (std::abs(values[i] - first[i]) <= tolerance) continue;
      throw std::runtime_error(contender.name + " differs at element " + std::to_string(i));
    }
  }
}

Contender copying_the_result(const Buffer& input) {
  return {"memcpy", [input, other = on_host(*input->get_tensor())] {
            std::memcpy(bytes_of(other), bytes_of(input), input->get_tensor()->get_data_size());
          }};
}

Contender libyuv_letterbox(const Buffer& nv12, int width, int height, const Buffer& input, int side,
                           const Rect& target) {
  const Buffer small = on_host({"small", {target.height * 3 / 2, side}, DType::uint8});
  const Buffer canvas =
      on_host(TensorDesc("canvas", {1, side, side, 3}, DType::uint8).with_layout("NHWC"));
  canvas->fill_bytes(pad);
  return {"libyuv", [=, options = CopyOptions{{mean}, {stddev}}] {
            std::uint8_t* y = bytes_of(small);
            std::uint8_t* uv = y + side * target.height;
            libyuv::NV12Scale(bytes_of(nv12), width, bytes_of(nv12) + width * height, width, width,
                              height, y, side, uv, side, side, target.height,
                              libyuv::kFilterBilinear);
            libyuv::NV12ToRAW(y, side, uv, side, bytes_of(canvas) + target.y * side * 3, side * 3,
                              side, target.height);
            TensorBuffer::copy_tensor_buffer(canvas.get(), input.get(), options);
          }};
}

std::vector<Contender> letterbox(int width, int height, int side, DType dtype) {
  const Buffer nv12 = waves(height * 3 / 2, width);
  const Buffer input = model_input(dtype, 1, side);
  const Frame frame = Frame::view(*nv12, PixelFormat::nv12, width, height);
  const PreprocessOptions options{
      .fit = Fit::letterbox, .pad = pad, .mean = {mean}, .stddev = {stddev}};
  const Rect target = preprocess({frame}, *input, options)[0].target;
  const cv::Mat rgb(height, width, CV_8UC3);
  const std::vector canvas{cv::Mat(side, side, CV_8UC3, cv::Scalar::all(pad))};
  std::vector<Contender> contenders{
      {"tensorbuf", [=] { preprocess({frame}, *input, options); }},
      {"OpenCV",
       [=] {
         cv::cvtColor(cv::Mat(height * 3 / 2, width, CV_8U, bytes_of(nv12)), rgb,
                      cv::COLOR_YUV2RGB_NV12);
         cv::resize(rgb, canvas[0].rowRange(target.y, target.y + target.height),
                    {side, target.height});
         finish_with_opencv(canvas, input);
       }},
      libyuv_letterbox(nv12, width, height, input, side, target)};
  require_agreement(contenders, input);
  contenders.push_back(copying_the_result(input));
  return contenders;
}

/// Two sets of boxes take turns, as a detector finds new ones in every frame.
std::vector<Contender> crops(DType dtype) {
  constexpr int count = 32;
  const Buffer nv12 = waves(1620, 1920);
  const Buffer input = model_input(dtype, count, 224);
  const Frame frame = Frame::view(*nv12, PixelFormat::nv12, 1920, 1080);
  std::mt19937 random(1);
  const auto below = [&](int limit) { return static_cast<int>(random() % limit); };
  std::array<std::vector<Frame>, 2> sets;
  for (int i = 0; i < 2 * count; ++i) {
    const int width = 64 + below(449);
    const int height = 64 + below(449);
    sets[i % 2].push_back(frame.crop({below(1921 - width), below(1081 - height), width, height}));
  }
  const PreprocessOptions options{.mean = {mean}, .stddev = {stddev}};
  const cv::Mat rgb(1080, 1920, CV_8UC3);
  std::vector<cv::Mat> resized(count);
  for (cv::Mat& picture : resized) picture.create(224, 224, CV_8UC3);
  std::vector<Contender> contenders{
      repeating("tensorbuf", 2, [=](int set) { preprocess(sets[set], *input, options); }),
      repeating("OpenCV", 2, [=](int set) {
        cv::cvtColor(cv::Mat(1620, 1920, CV_8U, bytes_of(nv12)), rgb, cv::COLOR_YUV2RGB_NV12);
        for (int i = 0; i < count; ++i) {
          const auto [x, y, width, height] = sets[set][i].area();
          cv::resize(rgb(cv::Rect(x, y, width, height)), resized[i], {224, 224});
        }
        finish_with_opencv(resized, input);
      })};
  require_agreement(contenders, input);
  contenders.push_back(copying_the_result(input));
  return contenders;
}

std::vector<Contender> antialiased(DType dtype) {
  const Frame frame = Frame::view(*waves(1080, 1920 * 3), PixelFormat::rgb, 1920, 1080);
  const Buffer input = model_input(dtype, 1, 224);
  const PreprocessOptions options{.antialias = true, .mean = {mean}, .stddev = {stddev}};
  return {{"tensorbuf", [=] { preprocess({frame}, *input, options); }}, copying_the_result(input)};
}

}  // namespace

void add_races() {
  cv::setNumThreads(1);
  for (const DType dtype : {DType::float32, DType::int8}) {
    const std::string suffix = "/" + to_string(dtype);
    add_race("1080p_to_640" + suffix, [=] { return letterbox(1920, 1080, 640, dtype); });
    add_race("1080p_to_416" + suffix, [=] { return letterbox(1920, 1080, 416, dtype); });
    add_race("4k_to_640" + suffix, [=] { return letterbox(3840, 2160, 640, dtype); });
    add_race("crops" + suffix, [=] { return crops(dtype); });
    add_race("antialiased" + suffix, [=] { return antialiased(dtype); });
  }
}

}  // namespace tbuf::bench
