// The kernels against the CPU, bit for bit. It runs on a GPU as it does on the double.
#include <gtest/gtest.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <numeric>
#include <random>

#include "tbuf/tbuf.h"

namespace tbuf {
namespace {

using Bytes = std::vector<std::uint8_t>;
using Shape = std::vector<std::int64_t>;

constexpr int dtype_count = 17;
DType dtype_at(int index) { return static_cast<DType>(TBUF_BOOLEAN + index); }

class Kernels : public testing::Test {
 protected:
  int pick(int count) { return static_cast<int>(random_() % count); }

  std::unique_ptr<TensorBuffer> on_gpu(const Bytes& bytes) {
    auto buffer = TensorBuffer::create({"bytes", {std::ssize(bytes)}, DType::uint8}, gpu_,
                                       MemoryKind::device);
    buffer->copy_from_host(0, bytes.data(), bytes.size(), 0);
    return buffer;
  }

  /// Any bits, though most float32 are given a size that narrow types hold.
  Bytes random_source(const TensorDesc& desc) {
    Bytes bytes(desc.get_storage_size());
    for (std::uint8_t& byte : bytes) byte = random_();
    for (std::size_t at = 0; desc.get_dtype() == DType::float32 && at < bytes.size(); at += 4) {
      const float value = std::ldexp(static_cast<float>(pick(4001) - 2000), -pick(9));
      if (pick(4) != 0) std::memcpy(&bytes[at], &value, 4);
    }
    return bytes;
  }

  /// Both tensors begin `skew` elements into their memory, and no byte round them may change.
  void expect_same(const TensorDesc& from, const TensorDesc& to, const CopyOptions& options,
                   Bytes source, int skew = 0) {
    const std::size_t from_offset = skew * std::max(bit_width(from.get_dtype()) / 8, 1);
    const std::size_t to_offset = skew * std::max(bit_width(to.get_dtype()) / 8, 1);
    source.insert(source.begin(), from_offset, 0);
    Bytes expected(to_offset + to.get_storage_size() + 16, 0xA5);
    const auto gpu_from = on_gpu(source);
    const auto gpu_to = on_gpu(expected);
    TensorBuffer::copy_tensor_buffer(TensorBuffer::wrap_host(from, &source[from_offset]).get(),
                                     TensorBuffer::wrap_host(to, &expected[to_offset]).get(),
                                     options);

    const std::uint64_t downloaded = gpu_.statistics().bytes_to_host;
    TensorBuffer::copy_tensor_buffer(gpu_from->view(from, from_offset).get(),
                                     gpu_to->view(to, to_offset).get(), options);
    ASSERT_EQ(gpu_.statistics().bytes_to_host, downloaded)
        << "the CPU did it: " << from.to_string() << " to " << to.to_string();
    Bytes actual(expected.size());
    gpu_to->copy_to_host(0, actual.data(), actual.size(), 0);
    if (actual == expected) return;
    const std::size_t at = std::ranges::mismatch(actual, expected).in1 - actual.begin();
    FAIL() << from.to_string() << " to " << to.to_string() << ", skew " << skew << ", "
           << options.mean.size() << " means, reversed " << options.reverse_channels << ": byte "
           << at << " is " << +actual[at] << ", not " << +expected[at];
  }

  TensorDesc maybe_quantized(const TensorDesc& desc) {
    if (!is_integer(desc.get_dtype())) return desc;
    const auto scale = [&] {
      return std::ldexp(static_cast<float>(1 + pick(999)), pick(30) == 0 ? -70 : -9);
    };
    const int axis = pick(3) == 0 ? pick(4) : static_cast<int>(desc.get_layout().find('C'));
    std::vector<float> scales(desc.get_shape()[axis]);
    std::vector<std::int32_t> zero_points(scales.size());
    std::ranges::generate(scales, scale);
    std::ranges::generate(zero_points, [&] { return pick(8); });
    const Quantization choices[] = {{},
                                    Quantization::fix_point(pick(9) - 2),
                                    Quantization::affine(scale(), pick(8)),
                                    Quantization::affine(scales, zero_points, axis)};
    return desc.with_quantization(choices[pick(4)]);
  }

  /// A tensor of these N, C, H and W in some layout, and now and then with gaps or a format.
  TensorDesc random_tensor(const Shape& nchw, DType dtype) {
    const std::string layout = std::array{"NCHW", "NHWC", "NCHW", "NHWC", "NWHC", "NHCW"}[pick(6)];
    Shape shape;
    for (const char letter : layout) shape.push_back(nchw[std::string_view("NCHW").find(letter)]);
    const TensorDesc desc = maybe_quantized(TensorDesc("t", shape, dtype).with_layout(layout));
    if (bit_width(dtype) == 4 || pick(3) != 0) return desc;
    if (layout == "NCHW" && pick(2) == 0) return desc.with_format(static_cast<Format>(1 + pick(6)));
    Shape strides(4);
    std::int64_t stride = pick(8) == 0 ? 2 : 1;
    for (int axis = 3; axis >= 0; --axis) {
      strides[axis] = stride;
      stride = stride * shape[axis] + (pick(2) == 0 ? pick(5) : 0);
    }
    return desc.with_strides(strides);
  }

  CopyOptions random_options(std::int64_t channels) {
    CopyOptions options{.reverse_channels = pick(3) == 0};
    for (std::int64_t count = std::array<std::int64_t, 4>{0, 0, 1, channels}[pick(4)]; count > 0;
         --count) {
      options.mean.push_back(static_cast<float>(pick(200)) / 3);
      options.stddev.push_back(static_cast<float>(1 + pick(200)) / 7);
    }
    return options;
  }

  void expect_same_at_random(const Shape& nchw, DType from_dtype, DType to_dtype) {
    const TensorDesc from = random_tensor(nchw, from_dtype);
    expect_same(from, random_tensor(nchw, to_dtype), random_options(nchw[1]), random_source(from),
                pick(3) == 0 ? pick(4) : 0);
  }

  Device gpu_ = Device::open("cuda:0?cache=0");  // So that allocations end where tensors do.
  std::mt19937 random_{2024};
};

TEST_F(Kernels, EveryPairOfDTypes) {
  for (int pair = 0; pair < dtype_count * dtype_count && !HasFailure(); ++pair) {
    const TensorDesc from("from", {1, 1030}, dtype_at(pair / dtype_count));
    expect_same(from, from.with_dtype(dtype_at(pair % dtype_count)), {}, random_source(from));
    for (int round = 0; round < 4; ++round) {
      expect_same_at_random({1 + pick(2), 1 + pick(10), 1 + pick(6), 1 + pick(8)}, from.get_dtype(),
                            dtype_at(pair % dtype_count));
    }
  }
}

TEST_F(Kernels, ShapesRoundTheEdgesOfTiles) {
  const DType dtypes[] = {DType::float32, DType::uint8, DType::int8, DType::float16, DType::int4};
  for (const std::int64_t channels : {1, 2, 3, 4, 5, 6, 13, 32, 62, 63, 64, 65, 130, 300}) {
    for (int round = 0; round < 24 && !HasFailure(); ++round) {
      const std::int64_t width = std::array{1, 3, 16, 63, 64, 65, 100}[pick(7)];
      const std::int64_t height = 1 + pick(static_cast<int>(1 + 12000 / (channels * width)));
      const DType from = dtypes[pick(5)];
      expect_same_at_random({1 + pick(2), channels, height, width}, from,
                            pick(4) == 0 ? from : dtypes[pick(5)]);
    }
  }
}

TEST_F(Kernels, AlignedShapesRoundTheEdgesOfTiles) {
  const DType dtypes[] = {DType::float32, DType::uint8, DType::int8, DType::float16, DType::int4};
  for (const std::int64_t channels : {3, 3, 3, 4, 8, 20, 64, 68, 132, 520}) {
    for (int round = 0; round < 24 && !HasFailure(); ++round) {
      const std::int64_t width = std::array{4, 16, 60, 64, 68}[pick(5)];
      const std::int64_t height = 1 + pick(static_cast<int>(1 + 30000 / (channels * width)));
      const DType from = dtypes[pick(5)];
      expect_same_at_random({1 + pick(2), channels, height, width}, from,
                            pick(4) == 0 ? from : dtypes[pick(5)]);
    }
  }
}

// The narrower the elements, the larger a tile. A skew of 4 leaves bytes aligned only to words.
TEST_F(Kernels, SeveralTilesOfNarrowElements) {
  const std::pair<DType, DType> pairs[] = {
      {DType::uint8, DType::int8}, {DType::int8, DType::float16}, {DType::int4, DType::uint4}};
  const std::pair<std::int64_t, std::int64_t> shapes[] = {{1, 16400}, {3, 4112},  {4, 4112},
                                                          {8, 2056},  {144, 144}, {2064, 8}};
  for (const auto& [from_dtype, to_dtype] : pairs) {
    for (const auto& [channels, pixels] : shapes) {
      const TensorDesc planes =
          TensorDesc("t", {2, channels, 1, pixels}, from_dtype).with_layout("NCHW");
      const TensorDesc packed =
          TensorDesc("t", {2, 1, pixels, channels}, from_dtype).with_layout("NHWC");
      for (const auto& [from, to] : {std::pair(planes, packed), std::pair(packed, planes)}) {
        expect_same(from, maybe_quantized(to.with_dtype(to_dtype)), random_options(channels),
                    random_source(from), pick(3) == 0 ? 4 : 0);
      }
    }
  }
}

TEST_F(Kernels, FixedPointNextToTiesAndLimits) {
  std::vector<float> values;
  for (const float quarters :
       {0.0F, 0.5F, 1.5F, 2.5F, 127.5F, 128.5F, 255.5F, 32767.5F, 65535.5F}) {
    const float tie = quarters / 4;
    for (const float near : {std::nextafter(tie, -1.0F), tie, std::nextafter(tie, 1e9F)}) {
      values.insert(values.end(), {near, -near});
    }
  }
  values.insert(values.end(), {INFINITY, NAN});
  const auto* bytes = reinterpret_cast<const std::uint8_t*>(values.data());
  const TensorDesc from("from", {1, std::ssize(values)}, DType::float32);
  for (const DType to : {DType::int4, DType::int8, DType::uint8, DType::int16, DType::uint16}) {
    expect_same(from, from.with_dtype(to).with_quantization(Quantization::fix_point(2)), {},
                {bytes, bytes + 4 * values.size()});
  }
}

TEST_F(Kernels, Float64NextToTiesOfFloat32) {
  std::vector<double> values;
  for (const double tie :
       {0x1p-150, 0x3p-150, 0x1.fffffep-127, 0x1.000001p0, 0x1.000003p0, 0x1.ffffffp127}) {
    for (const double near : {std::nextafter(tie, 0.0), tie, std::nextafter(tie, 1e300)}) {
      values.insert(values.end(), {near, -near});
    }
  }
  values.insert(values.end(), {HUGE_VAL, std::bit_cast<double>(0xFFF0123456789ABC)});
  const auto* bytes = reinterpret_cast<const std::uint8_t*>(values.data());
  const TensorDesc from("from", {1, std::ssize(values)}, DType::float64);
  for (const int skew : {0, 1}) {
    expect_same(from, from.with_dtype(DType::float32), {}, {bytes, bytes + 8 * values.size()},
                skew);
  }
}

TEST_F(Kernels, EveryValueOfTheSixteenBitFloats) {
  Bytes source(2 << 16);
  for (std::size_t at = 0; at < source.size(); ++at) source[at] = at / 2 >> at % 2 * 8;
  for (const DType from : {DType::float16, DType::bfloat16}) {
    for (const DType to : {DType::float32, DType::float16, DType::bfloat16, DType::float8_e4m3fn,
                           DType::float8_e5m2, DType::int16, DType::boolean}) {
      expect_same({"from", {1, 1 << 16}, from}, {"to", {1, 1 << 16}, to}, {}, source);
    }
  }
}

// A quotient that is off in its last bit shows only next to a tie.
TEST_F(Kernels, QuantisingNextToTies) {
  constexpr int rows = 300;
  constexpr int columns = 500;
  std::vector<float> scales(rows);
  std::vector<float> values;
  for (int row = 0; row < rows; ++row) {
    const std::uint32_t fraction = row < 10 ? 0x7FFFFF - row : random_() & 0x7FFFFF;
    scales[row] = std::bit_cast<float>((100U + pick(50)) << 23 | fraction);
    for (int column = 0; column < columns; ++column) {
      const float tie = (static_cast<float>(pick(1 << (1 + pick(15)))) + 0.5F) * scales[row];
      const float near = std::bit_cast<float>(std::bit_cast<std::int32_t>(tie) + pick(3) - 1);
      values.push_back(pick(2) == 0 ? near : -near);
    }
  }
  const auto* bytes = reinterpret_cast<const std::uint8_t*>(values.data());
  const TensorDesc from("from", {rows, columns}, DType::float32);
  expect_same(from,
              from.with_dtype(DType::int16).with_quantization(Quantization::affine(scales, {}, 0)),
              {}, {bytes, bytes + 4 * values.size()});
}

TEST_F(Kernels, TablesLongerThanOneLaunchCarries) {
  std::vector<float> scales(2500);
  std::iota(scales.begin(), scales.end(), 1.0F);
  for (const DType to : {DType::float32, DType::float64}) {
    const auto from = TensorDesc("from", {2500, 3}, DType::int8)
                          .with_quantization(Quantization::affine(scales, {3}, 0));
    expect_same(from, from.with_dtype(to), {}, random_source(from));
  }
}

TEST_F(Kernels, FillTouchesOnlyItsBytes) {
  for (const std::int64_t offset : {0, 1, 15, 16}) {
    for (const std::int64_t size : {1, 15, 16, 17, 16384, 40001}) {
      Bytes expected(offset + size + 32, 1);
      const auto buffer = on_gpu(expected);
      buffer->view({"part", {size}, DType::uint8}, offset)->fill_bytes(0xEE);
      std::fill_n(expected.begin() + offset, size, 0xEE);
      EXPECT_TRUE(std::ranges::equal(buffer->read<std::uint8_t>(), expected))
          << size << " at " << offset;
    }
  }
}

}  // namespace
}  // namespace tbuf
