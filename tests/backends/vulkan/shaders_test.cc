// The shaders against the host, bit for bit.
#include <bit>
#include <cmath>

#include "tests/backends/vulkan/fixture.h"
#include "tests/core/convert/reference.h"

namespace tbuf::vulkan_test {
namespace {

constexpr std::array computed_dtypes{DType::boolean, DType::int8,       DType::uint8,
                                     DType::int16,   DType::uint16,     DType::int32,
                                     DType::uint32,  DType::float16,    DType::bfloat16,
                                     DType::float32, DType::float8_e5m2};

class Shaders : public testing::Test {
 protected:
  int pick(int count) { return static_cast<int>(random_() % count); }

  /// Calls `work(source, destination)` on the host's memory and on the GPU's, and compares all of
  /// the destinations' bytes. Returns whether the GPU did it with no help from the host.
  template <class Work>
  bool gives_the_hosts_bits(const Bytes& source, const TensorDesc& to, Work work) {
    std::vector<Bytes> results;
    bool was_helped = false;
    for (const Device& device : {Device::open("cpu"), gpu_}) {
      const Buffer input = holding_bytes(source, device);
      const Buffer output = holding_bytes(Bytes(to.get_storage_size() + 8, 0xA5), device);
      const std::uint64_t downloaded = gpu_.statistics().bytes_to_host;
      work(*input, *output->view(to));
      was_helped = gpu_.statistics().bytes_to_host != downloaded;
      Bytes& stored = results.emplace_back(output->get_tensor()->get_data_size());
      output->copy_to_host(0, stored.data(), stored.size(), 0);
    }
    const std::size_t at = std::ranges::mismatch(results[0], results[1]).in1 - results[0].begin();
    EXPECT_EQ(at, results[0].size()) << "that byte differs in " << to.to_string();
    return !was_helped;
  }

  bool converts(const TensorDesc& from, const TensorDesc& to, const CopyOptions& options = {},
                Bytes source = {}) {
    SCOPED_TRACE("from " + from.to_string() + " with " + std::to_string(options.mean.size()) +
                 " means");
    if (source.empty()) source = reference::awkward_values(from, random_);
    return gives_the_hosts_bits(source, to, [&](TensorBuffer& input, TensorBuffer& output) {
      TensorBuffer::copy_tensor_buffer(input.view(from).get(), &output, options);
    });
  }

  /// The frames are `count` crops of one picture, each of another size.
  bool preprocesses(int width, int height, const TensorDesc& to, const PreprocessOptions& options,
                    int count = 1) {
    const Bytes picture = noise(std::size_t{3} * width * height);
    return gives_the_hosts_bits(picture, to, [&](TensorBuffer& input, TensorBuffer& output) {
      const Frame frame = Frame::view(input, PixelFormat::nv12, width, height);
      std::vector<Frame> crops;
      crops.reserve(count);
      for (int i = 0; i < count; ++i) crops.push_back(frame.crop(i, 0, width - i, height));
      preprocess(crops, output, options);
    });
  }

  /// Any positive finite float, subnormals included, or one of an everyday size.
  float random_float(bool is_extreme) {
    if (is_extreme) return std::bit_cast<float>(1 + pick(0x7F7FFFFF));
    return std::ldexp(static_cast<float>(1 + pick(999)), -pick(12));
  }

  TensorDesc random_tensor(DType dtype) {
    TensorDesc desc = pick(2) == 0 ? TensorDesc("t", {2, 5, 7, 9}, dtype).with_layout("NCHW")
                                   : TensorDesc("t", {2, 7, 9, 5}, dtype).with_layout("NHWC");
    if (pick(4) == 0) desc = desc.with_strides({1000, 140, 14, 1});
    if (desc.is_dense() && desc.get_layout() == "NCHW" && pick(3) == 0) {
      desc = desc.with_format(static_cast<Format>(1 + pick(6)));
    }
    if (!is_integer(dtype) || bit_width(dtype) > 16) return desc;
    std::vector<float> scales(5);
    std::ranges::generate(scales, [&] { return random_float(false); });
    const Quantization choices[] = {
        {},
        Quantization::fix_point(pick(24) - 8),
        Quantization::affine(scales[0], pick(100)),
        Quantization::affine(scales, {0, 1, 2, 3, 100},
                             static_cast<int>(desc.get_layout().find('C')))};
    return desc.with_quantization(choices[pick(4)]);
  }

  static TensorDesc planes(int batch, int width, int height) {
    return TensorDesc("input", {batch, 3, height, width}, DType::uint8).with_layout("NCHW");
  }

  const Device gpu_ = Device::open(gpu_uri());
  std::mt19937_64 random_{14};
};

TEST_F(Shaders, CastEveryPairOfDTypesOrDecline) {
  for (int from_code = TBUF_BOOLEAN; from_code <= TBUF_UINT4; ++from_code) {
    for (int to_code = TBUF_BOOLEAN; to_code <= TBUF_UINT4 && !HasFailure(); ++to_code) {
      const DType from{from_code};
      const DType to{to_code};
      if (from == to) continue;
      const Bytes all = bit_width(from) <= 16 ? reference::all_values(from) : Bytes();
      const TensorDesc desc("t", {all.empty() ? 4000 : std::ssize(all) * 8 / bit_width(from)},
                            from);
      EXPECT_EQ(
          converts(desc, desc.with_dtype(to), {}, all),
          std::ranges::count(computed_dtypes, from) + std::ranges::count(computed_dtypes, to) == 2)
          << to_string(from) << " to " << to_string(to);
    }
  }
}

TEST_F(Shaders, PermuteQuantiseAndNormalise) {
  for (int round = 0; round < 1000 && !HasFailure(); ++round) {
    const TensorDesc from = random_tensor(computed_dtypes[pick(computed_dtypes.size())]);
    const TensorDesc to = random_tensor(computed_dtypes[pick(computed_dtypes.size())]);
    CopyOptions options{.reverse_channels = pick(3) == 0};
    for (int count = std::array{0, 1, 5}[pick(3)]; count > 0; --count) {
      options.mean.push_back(random_float(false));
      options.stddev.push_back(random_float(false));
    }
    // A 32-bit integer may need float64.
    const auto is_wide = [](DType dtype) { return is_integer(dtype) && bit_width(dtype) == 32; };
    EXPECT_TRUE(converts(from, to, options) || is_wide(from.get_dtype()) || is_wide(to.get_dtype()))
        << from.to_string() << " to " << to.to_string();
  }
}

TEST_F(Shaders, PermuteElementsOfEveryWidth) {
  for (const DType dtype : {DType::float8_e4m3fn, DType::int16, DType::float32, DType::int64}) {
    const TensorDesc from = TensorDesc("t", {2, 3, 5, 7}, dtype).with_layout("NCHW");
    EXPECT_TRUE(converts(from, TensorDesc("t", {2, 5, 7, 3}, dtype).with_layout("NHWC")));
    EXPECT_TRUE(converts(from, from.with_format(Format::chw4)));
  }
}

TEST_F(Shaders, ShiftBetweenAnyTwoPositions) {
  const TensorDesc plain("t", {2000}, DType::int32);
  for (int position = -36; position <= 36 && !HasFailure(); ++position) {
    const TensorDesc from = plain.with_quantization(Quantization::fix_point(position));
    EXPECT_TRUE(converts(from, plain.with_dtype(DType::uint32)));
    EXPECT_TRUE(converts(from, plain.with_quantization(Quantization::fix_point(1))));
  }
}

// Each channel has a mean and a factor of its own, so this is a million subtractions and products.
TEST_F(Shaders, SubtractAndMultiplyWithSubnormalsAndCancellation) {
  constexpr int channels = 4096;
  const TensorDesc desc = TensorDesc("t", {256, channels}, DType::float32).with_layout("NC");
  CopyOptions options;
  for (int c = 0; c < channels; ++c) {
    options.mean.push_back(random_float(true) * (c % 2 == 0 ? 1.0F : -1.0F));
    options.stddev.push_back(c % 3 == 0 ? 1 : std::clamp(random_float(true), 0x1p-125F, 0x1p127F));
  }
  std::vector<std::uint32_t> values(desc.get_element_num());
  for (std::size_t i = 0; i < values.size(); ++i) {
    const std::uint32_t change = static_cast<std::uint32_t>(random_()) >> pick(32);
    values[i] = std::bit_cast<std::uint32_t>(options.mean[i % channels]) ^ change;
  }
  const auto* const bytes = reinterpret_cast<const std::uint8_t*>(values.data());
  EXPECT_TRUE(converts(desc, desc, options, {bytes, bytes + desc.get_data_size()}));
}

// A quotient that is one place off shows only beside a tie, so every value lies there.
TEST_F(Shaders, DivideExactlyBesideEveryTie) {
  constexpr int channels = 4096;
  const TensorDesc desc("t", {256, channels}, DType::float32);
  std::vector<float> scales(channels);
  std::ranges::generate(scales, [&] { return random_float(true); });
  std::vector<std::uint32_t> values(desc.get_element_num());
  for (std::size_t i = 0; i < values.size(); ++i) {
    const float tie = static_cast<float>(pick(65536) - 32768) + 0.5F;
    values[i] = std::bit_cast<std::uint32_t>(tie * scales[i % channels]) + pick(5) - 2;
  }
  const auto* const bytes = reinterpret_cast<const std::uint8_t*>(values.data());
  const TensorDesc to =
      desc.with_dtype(DType::int16).with_quantization(Quantization::affine(scales, {0}, 1));
  EXPECT_TRUE(converts(desc, to, {}, {bytes, bytes + desc.get_data_size()}));
}

TEST_F(Shaders, TakeMoreWorkgroupsThanOneDimensionHolds) {
  const TensorDesc from("t", {65535 * 64 + 129}, DType::uint8);
  EXPECT_TRUE(converts(from, from.with_dtype(DType::int8), {}, noise(from.get_data_size())));
}

TEST_F(Shaders, PreprocessWithEveryFilter) {
  for (const Filter filter : {Filter::nearest, Filter::bilinear, Filter::bicubic}) {
    for (const bool antialias : {false, true}) {
      EXPECT_TRUE(preprocesses(640, 360, planes(3, 97, 97),
                               {.fit = Fit::letterbox, .filter = filter, .antialias = antialias},
                               3));
    }
  }
}

TEST_F(Shaders, SplitABatchWhoseTapsFillSeveralTables) {
  EXPECT_TRUE(preprocesses(200, 2, planes(90, 4000, 1), {}, 90));
}

TEST_F(Shaders, LeaveToTheHostWhatWouldTakeOneThreadTooLong) {
  const PreprocessOptions options{.antialias = true};
  EXPECT_TRUE(preprocesses(180, 180, planes(1, 4, 4), options));
  EXPECT_FALSE(preprocesses(600, 600, planes(1, 2, 2), options));
}

}  // namespace
}  // namespace tbuf::vulkan_test
