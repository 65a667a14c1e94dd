// <tbuf/interop/v4l2.hpp> on stand-in dma-bufs, for what the guest's virtual camera never gives.
#include "tbuf/interop/v4l2.hpp"

#include "tests/doubles/phys/drivers.h"
#include "tests/interop/pictures.h"

namespace tbuf {
namespace {

class V4l2 : public testing::Test {
 protected:
  static constexpr std::uint32_t size = 4096;

  V4l2() {
    std::ranges::copy(first_bytes_, first_.bytes.memory().begin());
    std::ranges::copy(second_bytes_, second_.bytes.memory().begin());
    format_.fmt.pix = {.width = 31,
                       .height = 21,
                       .pixelformat = V4L2_PIX_FMT_NV12,
                       .bytesperline = 48,
                       .sizeimage = size,
                       .priv = V4L2_PIX_FMT_PRIV_MAGIC};
  }

  V4l2Buffer import() const { return {format_, {first_.file.get()}}; }

  Bytes expected_nv12() const {
    return rgb_of(Frame::wrap_host(PixelFormat::nv12, 31, 21,
                                   {{&first_bytes_[0], 48}, {&first_bytes_[48 * 21], 48}}));
  }

  const Bytes first_bytes_ = noise(size, 1);
  const Bytes second_bytes_ = noise(size, 2);
  doubles::DmaBuf first_{size};
  doubles::DmaBuf second_{size};
  v4l2_format format_{.type = V4L2_BUF_TYPE_VIDEO_CAPTURE};
  v4l2_pix_format& picture_ = format_.fmt.pix;
  v4l2_buffer filled_{.type = V4L2_BUF_TYPE_VIDEO_CAPTURE, .bytesused = size};
};

TEST_F(V4l2, PlanesOfOneMemoryFollowEachOtherWithTheirPadding) {
  EXPECT_EQ(rgb_of(import().frame(filled_)), expected_nv12());
  picture_.pixelformat = V4L2_PIX_FMT_YVU420;
  const std::uint8_t* v = &first_bytes_[48 * 21];
  EXPECT_EQ(rgb_of(import().frame(filled_)),
            rgb_of(Frame::wrap_host(PixelFormat::i420, 31, 21,
                                    {{&first_bytes_[0], 48}, {v + 24 * 11, 24}, {v, 24}})));
  picture_.pixelformat = V4L2_PIX_FMT_GREY;
  EXPECT_EQ(rgb_of(import().frame(filled_)),
            rgb_of(Frame::wrap_host(PixelFormat::gray, 31, 21, {{&first_bytes_[0], 48}})));
}

TEST_F(V4l2, EachMemoryPlaneHasItsPitchAndDataOffset) {
  format_.type = filled_.type = V4L2_BUF_TYPE_VIDEO_CAPTURE_MPLANE;
  format_.fmt.pix_mp = {.width = 31,
                        .height = 21,
                        .pixelformat = V4L2_PIX_FMT_NV12M,
                        .plane_fmt = {{size, 48}, {size, 40}},
                        .num_planes = 2};
  EXPECT_REFUSED(import(), invalid_argument, "NM12 takes 2 dma-bufs");
  const V4l2Buffer buffer(format_, {first_.file.get(), second_.file.get()});
  EXPECT_REFUSED(buffer.frame(filled_), invalid_argument, "too few planes");

  v4l2_plane planes[] = {{.bytesused = size, .data_offset = 128},
                         {.bytesused = size, .data_offset = 7}};
  filled_.m.planes = planes;
  filled_.length = 2;
  EXPECT_EQ(rgb_of(buffer.frame(filled_)),
            rgb_of(Frame::wrap_host(PixelFormat::nv12, 31, 21,
                                    {{&first_bytes_[128], 48}, {&second_bytes_[7], 40}})));
}

TEST_F(V4l2, TheColourSpaceFollowsTheKernelsDefaults) {
  const auto color = [&](v4l2_colorspace space, int encoding = 0, int range = 0) {
    picture_.colorspace = space;
    picture_.ycbcr_enc = encoding;
    picture_.quantization = range;
    return import().frame(filled_).color();
  };
  EXPECT_EQ(color(V4L2_COLORSPACE_SRGB), ColorSpace::bt601);
  EXPECT_EQ(color(V4L2_COLORSPACE_REC709), ColorSpace::bt709);
  EXPECT_EQ(color(V4L2_COLORSPACE_JPEG), ColorSpace::bt601_full);
  EXPECT_EQ(color(V4L2_COLORSPACE_SRGB, V4L2_YCBCR_ENC_709, V4L2_QUANTIZATION_FULL_RANGE),
            ColorSpace::bt709_full);
  EXPECT_REFUSED(color(V4L2_COLORSPACE_BT2020), unsupported, "BT.2020");
  picture_.priv = 0;
  EXPECT_EQ(color(V4L2_COLORSPACE_SRGB, V4L2_YCBCR_ENC_709), ColorSpace::bt601);
}

TEST_F(V4l2, TheBufferGoesBackOnlyWhenQueuedWorkHasEnded) {
  int releases = 0;
  const auto rgb = rgb_buffer(31, 21);
  const V4l2Buffer buffer = import();
  PausedStream paused;
  preprocess({buffer.frame(filled_, [&] { ++releases; })}, *rgb, {}, paused.stream);
  EXPECT_EQ(releases, 0);
  paused.finish();
  EXPECT_EQ(releases, 1);
  EXPECT_EQ(values_of<std::uint8_t>(*rgb), expected_nv12());

  std::ranges::fill(first_.bytes.memory(), 128);
  EXPECT_THAT(rgb_of(buffer.frame(filled_)), testing::Each(130));
}

TEST_F(V4l2, ADamagedPictureIsRefusedAndNotReleased) {
  const V4l2Buffer buffer = import();
  const auto release = [] { ADD_FAILURE() << "it was released"; };
  filled_.bytesused = 48 * 31 + 31;
  EXPECT_REFUSED(buffer.frame(filled_, release), io, "filled 1519 bytes", "ends at 1520");
  filled_.flags = V4L2_BUF_FLAG_ERROR;
  EXPECT_REFUSED(buffer.frame(filled_, release), io, "V4L2_BUF_FLAG_ERROR");
}

TEST_F(V4l2, AFormatThatDoesNotFitIsRefusedByName) {
  const auto with = [&](std::uint32_t& field, std::uint32_t value) {
    const std::uint32_t before = std::exchange(field, value);
    const v4l2_format changed = format_;
    field = before;
    return V4l2Buffer(changed, {first_.file.get()});
  };
  EXPECT_REFUSED(with(picture_.pixelformat, V4L2_PIX_FMT_MJPEG), unsupported, "MJPG", "YUYV");
  EXPECT_REFUSED(with(picture_.field, V4L2_FIELD_SEQ_TB), unsupported, "two fields");
  EXPECT_REFUSED(with(format_.type, V4L2_BUF_TYPE_META_CAPTURE), unsupported, "not video");
  EXPECT_REFUSED(with(picture_.bytesperline, 30), invalid_argument, "pitch of plane 0");
  EXPECT_REFUSED(with(picture_.sizeimage, 1500), out_of_range, "1500");
  EXPECT_REFUSED(with(picture_.width, 0), invalid_argument, "0x21");
}

}  // namespace
}  // namespace tbuf
