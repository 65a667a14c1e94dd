// <tbuf/interop/gstreamer.hpp> on the real GStreamer. Only the dma-bufs' exporter is a stand-in.
#include "tbuf/interop/gstreamer.hpp"

#include <gst/app/gstappsink.h>

#include "tests/doubles/phys/drivers.h"
#include "tests/interop/pictures.h"

namespace tbuf {
namespace {

using Sample = std::unique_ptr<GstSample, void (*)(GstSample*)>;

class GStreamer : public testing::Test {
 protected:
  static void SetUpTestSuite() {
    g_setenv("GST_REGISTRY", (testing::TempDir() + "registry.bin").c_str(), true);
    gst_init(nullptr, nullptr);
  }

  /// The first sample that leaves a pipeline.
  static Sample first_of(const std::string& source, bool accepts_padding = false) {
    GstElement* pipeline = gst_parse_launch((source + " ! appsink name=out").c_str(), nullptr);
    GstElement* sink = gst_bin_get_by_name(GST_BIN(pipeline), "out");
    if (accepts_padding) accept_padded_frames(sink);
    gst_element_set_state(pipeline, GST_STATE_PLAYING);
    Sample sample(gst_app_sink_try_pull_sample(GST_APP_SINK(sink), 30 * GST_SECOND),
                  gst_sample_unref);
    gst_element_set_state(pipeline, GST_STATE_NULL);
    gst_object_unref(sink);
    gst_object_unref(pipeline);
    return sample;
  }

  static Sample bars(const std::string& caps) {
    return first_of("videotestsrc pattern=smpte100 num-buffers=1 ! video/x-raw," + caps);
  }

  /// It takes the caller's reference to the buffer.
  static Sample sample_of(GstBuffer* buffer, const std::string& caps_text) {
    GstCaps* caps = gst_caps_from_string(caps_text.c_str());
    Sample sample(gst_sample_new(buffer, caps, nullptr, nullptr), gst_sample_unref);
    gst_caps_unref(caps);
    gst_buffer_unref(buffer);
    return sample;
  }

  static Frame frame_of(GstBuffer* buffer, const std::string& caps) {
    return frame_from_gstreamer(sample_of(buffer, caps).get());
  }

  /// A buffer that has the first `size` of `bytes_`, in memories of `part` bytes.
  GstBuffer* wrapped(std::size_t size = 4096, std::size_t part = 4096) {
    GstBuffer* buffer = gst_buffer_new();
    for (std::size_t start = 0; start < size; start += part) {
      gst_buffer_append_memory(
          buffer, gst_memory_new_wrapped(GST_MEMORY_FLAG_READONLY, bytes_.data(), bytes_.size(),
                                         start, std::min(part, size - start), nullptr, nullptr));
    }
    return buffer;
  }

  /// Says that a buffer is NV12 of 32x20.
  static GstBuffer* laid_out(GstBuffer* buffer, std::array<gsize, 4> offsets = {100, 2100},
                             std::array<gint, 4> strides = {48, 40}) {
    gst_buffer_add_video_meta_full(buffer, GST_VIDEO_FRAME_FLAG_NONE, GST_VIDEO_FORMAT_NV12, 32, 20,
                                   2, offsets.data(), strides.data());
    return buffer;
  }

  /// The same picture, made with no help from the header.
  Frame expected() const {
    return Frame::wrap_host(PixelFormat::nv12, 32, 20, {{&bytes_[100], 48}, {&bytes_[2100], 40}});
  }

  /// Adds `size` bytes of a dma-buf from `start`.
  static void add_dma_buf(GstBuffer* buffer, const doubles::DmaBuf& from, gssize start,
                          gsize size) {
    GstAllocator* allocator = gst_dmabuf_allocator_new();
    GstMemory* memory = gst_dmabuf_allocator_alloc(allocator, dup(from.file.get()), 4096);
    gst_memory_resize(memory, start, size);
    gst_buffer_append_memory(buffer, memory);
    gst_object_unref(allocator);
  }

  static void expect_bars(const Frame& frame, int tolerance) {
    const int lit[7][3] = {{1, 1, 1}, {1, 1, 0}, {0, 1, 1}, {0, 1, 0},
                           {1, 0, 1}, {1, 0, 0}, {0, 0, 1}};
    const Bytes rgb = rgb_of(frame);
    for (int i = 0; i < 21; ++i) {
      const int x = (2 * (i / 3) + 1) * frame.width() / 14;
      const int level = rgb[(frame.height() / 2 * frame.width() + x) * 3 + i % 3];
      const int wanted = 255 * lit[i / 3][i % 3];
      EXPECT_NEAR(level, wanted, tolerance) << frame.to_string() << ", bar " << i / 3;
    }
  }

  const std::string nv12_ = "video/x-raw,format=NV12,width=32,height=20";
  Bytes bytes_ = noise(4096);
};

TEST_F(GStreamer, BarsComeOutRightInEveryFormatAtAnOddSize) {
  for (const std::string format : {"NV12", "NV21", "I420", "YV12", "YUY2", "UYVY", "RGB", "BGR",
                                   "RGBA", "RGBx", "BGRA", "BGRx"}) {
    const Frame frame = frame_from_gstreamer(bars("width=101,height=31,format=" + format).get());
    EXPECT_EQ(frame.area(), (Rect{0, 0, 101, 31})) << format;
    expect_bars(frame, 2);
  }
  const Frame gray = frame_from_gstreamer(
      first_of("videotestsrc pattern=white num-buffers=1 ! video/x-raw,format=GRAY8,width=5")
          .get());
  EXPECT_THAT(rgb_of(gray), testing::Each(testing::Ge(235)));
}

TEST_F(GStreamer, TheCapsGiveTheColourSpace) {
  for (const auto& [colorimetry, color] : {std::pair{"bt601", ColorSpace::bt601},
                                           {"bt709", ColorSpace::bt709},
                                           {"1:4:0:0", ColorSpace::bt601_full},
                                           {"1:3:0:0", ColorSpace::bt709_full}}) {
    const Frame frame = frame_from_gstreamer(
        first_of("videotestsrc pattern=smpte100 num-buffers=1 ! video/x-raw,format=RGB ! "
                 "videoconvert ! video/x-raw,format=NV12,colorimetry=(string)" +
                 std::string(colorimetry))
            .get());
    EXPECT_EQ(frame.color(), color);
    expect_bars(frame, 4);
  }
}

TEST_F(GStreamer, ADecodersPaddedPictureIsCroppedAndNotCopied) {
  const std::string decoded =
      "videotestsrc pattern=smpte100 num-buffers=1 ! video/x-raw,format=I420,width=202,height=50 ! "
      "theoraenc quality=63 ! theoradec";
  const Frame padded = frame_from_gstreamer(first_of(decoded, true).get());
  EXPECT_THAT(padded.to_string(), testing::ContainsRegex("^i420 202x50 at .* of 208x64"));
  EXPECT_EQ(rgb_of(padded), rgb_of(frame_from_gstreamer(first_of(decoded).get())));
  EXPECT_REFUSED(accept_padded_frames(nullptr), invalid_argument, "a pad named 'sink'");
}

TEST_F(GStreamer, TheMetasGiveOffsetsStridesAndTheCrop) {
  for (const std::size_t memory_size : {4096, 2048}) {
    const Frame frame = frame_of(laid_out(wrapped(4096, memory_size)), nv12_);
    EXPECT_EQ(first_byte(frame, 1), &bytes_[2100]);
    EXPECT_EQ(rgb_of(frame), rgb_of(expected()));
  }
  const std::string smaller = "video/x-raw,format=NV12,width=9,height=7";
  EXPECT_EQ(rgb_of(frame_of(laid_out(wrapped()), smaller)), rgb_of(expected().crop(0, 0, 9, 7)));

  const auto cropped = [&](guint x) {
    GstBuffer* buffer = laid_out(wrapped());
    GstVideoCropMeta* crop = gst_buffer_add_video_crop_meta(buffer);
    *crop = {crop->meta, x, 5, 9, 7};
    return frame_of(buffer, smaller);
  };
  EXPECT_EQ(rgb_of(cropped(3)), rgb_of(expected().crop(3, 5, 9, 7)));
  EXPECT_REFUSED(cropped(24), out_of_range, "outside the frame");
}

TEST_F(GStreamer, DmaBufsAreImportedAndSynced) {
  const Device importer = Device::open("phys:dmabuf");
  for (const bool is_split : {false, true}) {
    // Only a sync brings what the device wrote through a stand-in's cache.
    doubles::DmaBuf first(4096);
    doubles::DmaBuf second(4096);
    std::ranges::copy(bytes_, first.bytes.memory().begin());
    std::copy(&bytes_[2000], &bytes_[3000], &second.bytes.memory()[64]);
    GstBuffer* buffer = gst_buffer_new();
    add_dma_buf(buffer, first, 0, is_split ? 2000 : 4096);
    if (is_split) add_dma_buf(buffer, second, 64, 1000);

    const Frame frame = frame_of(
        laid_out(buffer),
        is_split ? "video/x-raw(memory:DMABuf),format=DMA_DRM,drm-format=NV12,width=32,height=20"
                 : nv12_);
    EXPECT_EQ(frame.plane(1)->get_device(), importer);
    EXPECT_EQ(rgb_of(frame), rgb_of(expected()));
    EXPECT_EQ(second.calls > 0, is_split);
  }
  EXPECT_EQ(importer.statistics().bytes_staged, 0U);

  const doubles::DmaBuf memory(4096);
  GstBuffer* buffer = gst_buffer_new();
  add_dma_buf(buffer, memory, 0, 4096);
  const Device uncached = Device::open("phys:dmabuf?cached=0");
  EXPECT_FALSE(
      frame_from_gstreamer(sample_of(buffer, nv12_).get(), uncached).plane(0)->is_cached());
}

TEST_F(GStreamer, TheBufferIsHeldUntilQueuedWorkHasEnded) {
  GstBuffer* buffer = laid_out(wrapped());
  const Sample sample = sample_of(buffer, nv12_);
  const auto rgb = rgb_buffer(32, 20);
  PausedStream paused;
  preprocess({frame_from_gstreamer(sample.get())}, *rgb, {}, paused.stream);
  EXPECT_EQ(GST_MINI_OBJECT_REFCOUNT_VALUE(buffer), 2);
  paused.finish();
  EXPECT_EQ(GST_MINI_OBJECT_REFCOUNT_VALUE(buffer), 1);
  EXPECT_EQ(values_of<std::uint8_t>(*rgb), rgb_of(expected()));
}

TEST_F(GStreamer, WhatIsNoFrameIsRefusedByName) {
  const std::string size = ",width=32,height=20";
  for (const auto& [caps, name] :
       {std::pair{"video/x-raw,format=P010_10LE", "P010_10LE"},
        {"image/jpeg", "image/jpeg"},
        {"video/x-raw(memory:NVMM),format=NV12", "memory:NVMM"},
        {"video/x-raw(memory:DMABuf),format=DMA_DRM,drm-format=NV12:0x0100000000000001",
         "NV12:0x01"},
        {"video/x-raw,format=NV12,colorimetry=bt2020", "bt2020"},
        {"video/x-raw,format=NV12,interlace-mode=fields", "fields"}}) {
    EXPECT_REFUSED(frame_of(wrapped(), caps + size), unsupported, name);
  }
  EXPECT_REFUSED(frame_from_gstreamer(nullptr), invalid_argument, "null");
  EXPECT_REFUSED(frame_of(wrapped(), "ANY"), invalid_argument, "fixed caps");
  EXPECT_REFUSED(frame_of(wrapped(959), nv12_), out_of_range, "plane 1", "only 959");
  EXPECT_REFUSED(frame_of(wrapped(1024, 512), nv12_), unsupported, "plane 0", "several memories");
  EXPECT_REFUSED(frame_of(laid_out(wrapped(), {2000, 0}, {-48, 40}), nv12_), unsupported,
                 "negative");
  EXPECT_REFUSED(frame_of(laid_out(wrapped()), "video/x-raw,format=I420" + size), invalid_argument,
                 "GstVideoMeta");

  GstBuffer* buffer = laid_out(wrapped(), {0, 2000}, {16, 40});
  const Sample sample = sample_of(buffer, nv12_);
  EXPECT_REFUSED(frame_from_gstreamer(sample.get()), invalid_argument, "pitch of plane 0");
  EXPECT_EQ(GST_MINI_OBJECT_REFCOUNT_VALUE(buffer), 1);
}

}  // namespace
}  // namespace tbuf
