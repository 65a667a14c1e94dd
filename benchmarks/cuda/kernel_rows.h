// The benchmark's rows that one kernel serves. benchmark.cc times them on a GPU, and
// record_launches.cc records them for the count of their instructions.
#pragma once

#include <algorithm>
#include <functional>
#include <random>

#include "tbuf/tbuf.h"

namespace tbuf {

using Work = std::function<void()>;

inline constexpr std::int64_t mebibyte = 1 << 20;
inline constexpr std::int64_t large = 256 * mebibyte;
inline constexpr double no_goal = 0;
inline constexpr double kernel_goal = 0.85;

inline TensorDesc bytes(std::int64_t size) { return {"bytes", {size}, DType::uint8}; }

/// Finite as any float, and neither tiny nor huge as a float32.
inline std::vector<std::uint32_t> random_words(std::size_t size) {
  std::vector<std::uint32_t> words(size / 4);
  std::ranges::generate(
      words, [random = std::mt19937()]() mutable { return (random() & 0x83FFBFFF) | 0x40000000; });
  return words;
}

struct Side {
  DType dtype;
  std::string layout;
  Quantization quantization{};

  TensorDesc describe(std::int64_t batch, std::int64_t channels, std::int64_t edge) const {
    const TensorDesc desc = layout == "NCHW"
                                ? TensorDesc("t", {batch, channels, edge, edge}, dtype)
                                : TensorDesc("t", {batch, edge, edge, channels}, dtype);
    return desc.with_layout(layout).with_quantization(quantization);
  }
};

struct KernelRow {
  std::string name;
  std::uint64_t moved;  ///< The bytes read and the bytes written.
  std::int64_t batch;
  double goal;  ///< As a share of a device-to-device copy's rate.
  /// Gives the call that queues the row, between two buffers of `large` bytes.
  std::function<Work(TensorBuffer& source, TensorBuffer& target, const Stream& stream)> bind;
};

/// A batch of square images, whose wider side is as near to `large` as it can be.
inline KernelRow conversion_row(const std::string& name, const Side& from, const Side& to,
                                std::int64_t channels = 3, const CopyOptions& options = {},
                                std::int64_t edge = 224, double goal = kernel_goal) {
  const std::int64_t batch = large / std::max(from.describe(1, channels, edge).get_data_size(),
                                              to.describe(1, channels, edge).get_data_size());
  const TensorDesc from_desc = from.describe(batch, channels, edge);
  const TensorDesc to_desc = to.describe(batch, channels, edge);
  const auto bind = [=](TensorBuffer& source, TensorBuffer& target, const Stream& stream) -> Work {
    const std::shared_ptr input = source.view(from_desc);
    const std::shared_ptr output = target.view(to_desc);
    return [=] { TensorBuffer::copy_tensor_buffer(input.get(), output.get(), options, stream); };
  };
  return {name, static_cast<std::uint64_t>(from_desc.get_data_size() + to_desc.get_data_size()),
          batch, goal, bind};
}

/// A batch of 48 frames on the GPU. Each counts whole, though a filter may skip some of its rows.
inline KernelRow frame_row(const std::string& name, const Side& to, std::int64_t edge,
                           const PreprocessOptions& options) {
  constexpr std::int64_t batch = 48;
  constexpr std::int64_t frame_size = 1920 * 1080 * 3 / 2;
  const TensorDesc desc = to.describe(batch, 3, edge);
  const auto bind = [=](TensorBuffer& source, TensorBuffer& target, const Stream& stream) -> Work {
    std::vector<Frame> frames;
    for (std::int64_t at = 0; at < batch * frame_size; at += frame_size) {
      frames.push_back(
          Frame::view(*source.view(bytes(frame_size), at), PixelFormat::nv12, 1920, 1080));
    }
    const std::shared_ptr output = target.view(desc);
    return [=] { preprocess(frames, *output, options, stream); };
  };
  return {name, static_cast<std::uint64_t>(batch * frame_size + desc.get_data_size()), batch,
          no_goal, bind};
}

inline std::vector<KernelRow> kernel_rows() {
  std::vector<KernelRow> rows;
  const auto flat = [](DType dtype) { return Side{dtype, "NCHW"}; };
  const Side float32 = flat(DType::float32);
  const Side fixed{DType::int8, "NCHW", Quantization::fix_point(2)};
  const Side affine{DType::int8, "NCHW", Quantization::affine(0.37F, 3)};
  const Side per_channel{DType::int8, "NCHW", Quantization::affine(std::vector(64, 0.37F), {}, 1)};
  const Side pixels{DType::uint8, "NHWC"};
  const CopyOptions normalise{.mean = {124, 116, 104}, .stddev = {58, 57, 57}};
  CopyOptions reverse = normalise;
  reverse.reverse_channels = true;

  rows.push_back(conversion_row("float32 to int8, fix_point", float32, fixed));
  rows.push_back(conversion_row("float32 to int8, affine", float32, affine));
  rows.push_back(
      conversion_row("float32 to int8, a scale for each of 64 channels", float32, per_channel, 64));
  rows.push_back(conversion_row("int8 to float32", affine, float32));
  rows.push_back(conversion_row("float32 to float16", float32, flat(DType::float16)));
  rows.push_back(conversion_row("float16 to float32", flat(DType::float16), float32));
  rows.push_back(conversion_row("float32 to bfloat16", float32, flat(DType::bfloat16)));
  rows.push_back(conversion_row("float32 to float8_e4m3fn", float32, flat(DType::float8_e4m3fn)));
  rows.push_back(conversion_row("float16 to int8", flat(DType::float16), affine));
  rows.push_back(conversion_row("float64 to float32", flat(DType::float64), float32));
  rows.push_back(conversion_row("int64 to int32", flat(DType::int64), flat(DType::int32)));
  for (const std::int64_t channels : {3, 64}) {
    const std::string c = ", C=" + std::to_string(channels);
    for (const DType dtype : {DType::float32, DType::float16, DType::int8}) {
      rows.push_back(conversion_row(to_string(dtype) + " NCHW to NHWC" + c, flat(dtype),
                                    {dtype, "NHWC"}, channels));
      rows.push_back(conversion_row(to_string(dtype) + " NHWC to NCHW" + c, {dtype, "NHWC"},
                                    flat(dtype), channels));
    }
    rows.push_back(conversion_row("float32 NCHW to int8 NHWC" + c, float32,
                                  {DType::int8, "NHWC", fixed.quantization}, channels));
    rows.push_back(conversion_row("int8 NHWC to float32 NCHW" + c,
                                  {DType::int8, "NHWC", fixed.quantization}, float32, channels));
  }
  rows.push_back(conversion_row("uint8 NHWC to float32 NHWC, normalised", pixels,
                                {DType::float32, "NHWC"}, 3, normalise));
  rows.push_back(
      conversion_row("uint8 NHWC to float32 NCHW, normalised", pixels, float32, 3, normalise));
  rows.push_back(conversion_row("uint8 NHWC to float32 NCHW, normalised, reversed", pixels, float32,
                                3, reverse));
  rows.push_back(conversion_row("uint8 NHWC to float16 NCHW, normalised", pixels,
                                flat(DType::float16), 3, normalise));
  rows.push_back(
      conversion_row("uint8 NHWC to int8 NCHW, normalised", pixels, fixed, 3, normalise));
  rows.push_back(conversion_row("uint8 NHWC to int8 NHWC, normalised, reversed", pixels,
                                {DType::int8, "NHWC", fixed.quantization}, 3, reverse));
  // No goal: these take the kernels for any shape, or the general one.
  rows.push_back(conversion_row("uint8 NHWC to float32 NCHW, normalised, 299x299", pixels, float32,
                                3, normalise, 299, no_goal));
  rows.push_back(conversion_row("float32 NCHW to NHWC, C=5", float32, {DType::float32, "NHWC"}, 5,
                                {}, 224, no_goal));
  rows.push_back(conversion_row("float32 NCHW to NHWC, C=512, 7x7", float32,
                                {DType::float32, "NHWC"}, 512, {}, 7, no_goal));
  rows.push_back(conversion_row("float64 NCHW to float32 NHWC, C=3", flat(DType::float64),
                                {DType::float32, "NHWC"}, 3, {}, 224, no_goal));

  rows.push_back({"fill", large, 1, kernel_goal,
                  [](TensorBuffer&, TensorBuffer& target, const Stream& stream) -> Work {
                    return [&target, stream] { target.fill_bytes(0x41, stream); };
                  }});

  const Side int8{DType::int8, "NHWC", Quantization::fix_point(6)};
  const PreprocessOptions letterbox{.fit = Fit::letterbox, .pad = 114, .stddev = {255}};
  rows.push_back(
      frame_row("1080p NV12 to float32 NCHW, letterboxed to 640", float32, 640, letterbox));
  rows.push_back(frame_row("1080p NV12 to int8 NHWC, letterboxed to 640", int8, 640, letterbox));
  rows.push_back(frame_row("1080p NV12 to float32 NCHW, antialiased to 224", float32, 224,
                           {.antialias = true}));
  return rows;
}

}  // namespace tbuf
