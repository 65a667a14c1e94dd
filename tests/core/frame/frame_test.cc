// Making frames, and how long they live.
#include <gmock/gmock.h>
#include <sys/mman.h>
#include <tbuf/tbuf.h>
#include <unistd.h>

#include <atomic>
#include <climits>
#include <numeric>

#include "tests/support/refusal.h"
#include "tests/support/values.h"

namespace tbuf {
namespace {

class Frames : public testing::Test {
 protected:
  Frames() { std::iota(bytes_.begin(), bytes_.end(), 0); }

  std::unique_ptr<TensorBuffer> wrap(std::vector<std::int64_t> shape,
                                     std::vector<std::int64_t> strides = {}, int offset = 0) {
    return TensorBuffer::wrap_host(
        TensorDesc("plane", std::move(shape), DType::uint8).with_strides(std::move(strides)),
        &bytes_[offset]);
  }

  std::vector<std::uint8_t> rgb_of(const Frame& frame) {
    const TensorDesc desc("rgb", {frame.height(), frame.width(), 3}, DType::uint8);
    const auto to = TensorBuffer::create(desc.with_layout("HWC"), cpu_);
    preprocess({frame}, *to);
    return values_of<std::uint8_t>(*to);
  }

  int memfd_of_bytes() {
    const int file = memfd_create("frame", 0);
    EXPECT_EQ(write(file, bytes_.data(), bytes_.size()), std::ssize(bytes_));
    return file;
  }

  Device cpu_ = Device::open("cpu");
  std::array<std::uint8_t, 256> bytes_{};
};

TEST_F(Frames, EveryWayOfMakingOneSeesTheSamePixels) {
  constexpr auto nv12 = PixelFormat::nv12;
  const auto expected = rgb_of(Frame::view(*wrap({256}), nv12, 5, 3, {{70, 8}, {120, 7}}));
  const auto y = wrap({3, 5}, {8, 1}, 70);
  const auto uv = wrap({2, 3, 2}, {7, 2, 1}, 120);
  EXPECT_EQ(rgb_of(Frame(nv12, {y.get(), uv.get()})), expected);
  EXPECT_EQ(rgb_of(Frame(nv12, {wrap({1, 3, 5, 1}, {99, 8, 1, 1}, 70).get(), uv.get()})), expected);
  EXPECT_EQ(rgb_of(Frame::wrap_host(nv12, 5, 3, {{&bytes_[70], 8}, {&bytes_[120], 7}})), expected);
  const auto address = reinterpret_cast<std::uintptr_t>(bytes_.data());
  EXPECT_EQ(rgb_of(Frame::wrap_device(nv12, 5, 3, {{address + 70, 8}, {address + 120, 7}}, cpu_)),
            expected);

  const int files[] = {memfd_of_bytes(), memfd_of_bytes()};
  const auto at = [](int file, std::uint64_t offset) {
    return MemoryHandle{MemoryHandle::Type::memfd, static_cast<std::uint64_t>(file), offset};
  };
  for (const int second : files) {
    EXPECT_EQ(rgb_of(Frame::import_memory(nv12, 5, 3, {{at(files[0], 70), 8}, {at(second, 120), 7}},
                                          cpu_)),
              expected);
  }
  for (const int file : files) close(file);
}

TEST_F(Frames, GiveTheirPartsBack) {
  const Frame frame = Frame::view(*wrap({256}), PixelFormat::i420, 9, 5, {}, ColorSpace::bt709);
  const Frame part = frame.crop(1, 1, 7, 3).crop(2, 1, 3, 2);
  EXPECT_EQ(frame.to_string(), "i420 9x5, bt709");
  EXPECT_EQ(part.to_string(), "i420 3x2 at (3, 2) of 9x5, bt709");
  EXPECT_EQ(part.area(), (Rect{3, 2, 3, 2}));
  ASSERT_EQ(part.plane_count(), 3);
  EXPECT_THAT(part.plane(2)->get_tensor()->get_shape(), testing::ElementsAre(3, 5));
  EXPECT_EQ(part.plane(2)->read<std::uint8_t>()[0], 9 * 5 + 3 * 5);
  EXPECT_REFUSED(part.plane(3), out_of_range, "no plane 3");
}

TEST_F(Frames, NamesGoBothWays) {
  for (int code = 0; code < 10; ++code) {
    EXPECT_EQ(parse_pixel_format(to_string(PixelFormat{code})), PixelFormat{code});
  }
  EXPECT_EQ(to_string(PixelFormat::uyvy), "uyvy");
  EXPECT_EQ(parse_color_space(" BT601_Full "), ColorSpace::bt601_full);
  EXPECT_EQ(parse_fit("crop"), Fit::crop);
  EXPECT_EQ(parse_filter("nearest"), Filter::nearest);
  EXPECT_REFUSED(parse_filter("lanczos"), invalid_argument, "'lanczos'", "bilinear, nearest");
}

TEST_F(Frames, BadOnesAreRefusedAndReleaseNothing) {
  using enum PixelFormat;
  const auto all = wrap({96});
  const auto never = [] { ADD_FAILURE() << "a refused frame was released"; };
  constexpr auto color = ColorSpace::bt601;
  EXPECT_REFUSED(Frame::view(*all, nv12, 8, 9, {}, color, never), out_of_range, "nv12 frame of 8x9",
                 "plane 1 needs 40 bytes from offset 72", "only 96");
  EXPECT_REFUSED(Frame::view(*all, gray, 8, 8, {{SIZE_MAX, 8}}), out_of_range, "plane 0");
  EXPECT_REFUSED(Frame::view(*all, rgb, 4, 4, {{0, 11}}), invalid_argument,
                 "pitch of plane 0 is 11", "below the row's 12");
  EXPECT_REFUSED(Frame::view(*all, rgb, 4, 4, {{0, SIZE_MAX}}), invalid_argument, "pitch");
  EXPECT_REFUSED(Frame::view(*all, i420, 4, 4, {{0, 4}}), invalid_argument, "3 planes");
  EXPECT_REFUSED(Frame::view(*all, yuyv, 3, 4), invalid_argument, "even");
  EXPECT_REFUSED(Frame::view(*all, gray, 0, 4), invalid_argument, "0x4");
  EXPECT_REFUSED(Frame::view(*all, gray, 65537, 1), invalid_argument, "65536");
  EXPECT_REFUSED(Frame::view(*all, PixelFormat{10}, 4, 4), invalid_argument, "pixel format 10");
  EXPECT_REFUSED(Frame::wrap_host(nv12, 4, 4, {{bytes_.data(), 4}, {nullptr, 4}}, color, never),
                 invalid_argument, "null");
  EXPECT_REFUSED(Frame(nv12, {wrap({5, 4}).get(), wrap({2, 2, 2}).get()}), invalid_argument,
                 "plane 1 must be uint8 [3, 2, 2]");
  EXPECT_REFUSED(Frame(rgb, {wrap({4, 4, 3}, {16, 4, 1}).get()}), invalid_argument, "strides");
  EXPECT_REFUSED(Frame(gray, {wrap({4, 4}, {2, 1}).get()}), invalid_argument, "pitch");
  EXPECT_REFUSED(Frame(gray, {all.get()}), invalid_argument, "Frame::view");
  EXPECT_REFUSED(Frame(gray, {nullptr}), invalid_argument, "null");

  const Frame frame = Frame::view(*all, gray, 8, 8);
  EXPECT_REFUSED(frame.crop(1, 0, 8, 8), out_of_range, "8x8 at (1, 0)", "gray 8x8", "outside");
  EXPECT_REFUSED(frame.crop(0, -1, 2, 2), out_of_range, "outside");
  EXPECT_REFUSED(frame.crop(INT_MAX, 0, INT_MAX, 1), out_of_range, "outside");
  EXPECT_REFUSED(frame.crop(0, 0, 4, 4).crop(2, 2, 3, 1), out_of_range, "outside");
  EXPECT_REFUSED(frame.crop(0, 0, 0, 2), invalid_argument, "empty");
}

TEST_F(Frames, AreReleasedOnceWhenTheirCropsAndWorkAreGone) {
  // Nothing runs on this stream until something waits for it.
  const Device sim = Device::open("sim?latency=600000000");
  const Stream stream(sim);
  const auto to = TensorBuffer::create({"input", {1, 3, 4, 4}, DType::uint8}, sim);
  const auto imported_once = wrap({256});
  for (const bool is_view : {false, true}) {
    std::atomic<int> releases = 0;
    const auto release = [&] { ++releases; };
    constexpr auto nv12 = PixelFormat::nv12;
    constexpr auto color = ColorSpace::bt601;
    std::optional<Frame> part =
        (is_view
             ? Frame::view(*imported_once, nv12, 8, 8, {}, color, release)
             : Frame::wrap_host(nv12, 8, 8, {{&bytes_[0], 8}, {&bytes_[64], 8}}, color, release))
            .crop(1, 1, 4, 4);
    preprocess({*part}, *to);
    EXPECT_EQ(releases, 0);
    preprocess({*part}, *to, {}, stream);
    part.reset();
    EXPECT_EQ(releases, 0);
    stream.synchronize();
    EXPECT_EQ(releases, 1);
  }
}

}  // namespace
}  // namespace tbuf
