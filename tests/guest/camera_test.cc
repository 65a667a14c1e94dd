// Frames of vivid, the kernel's virtual camera, through <tbuf/interop/v4l2.hpp> and `preprocess`.
#include <fcntl.h>
#include <linux/dma-buf.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cstdarg>

#include "tbuf/interop/v4l2.hpp"
#include "tests/backends/phys/checks.h"

namespace tbuf::phys_test {
namespace {

std::atomic<int> dma_buf_syncs;  // The `ioctl` below counts those that reach the kernel.

/// A webcam of vivid, which shows eight bars: white, yellow, cyan, green, magenta, red, blue,
/// black.
class Vivid {
 public:
  struct Setting {
    bool is_multiplanar;
    std::uint32_t pixels;
    std::int32_t encoding = V4L2_YCBCR_ENC_601;
    std::int32_t range = V4L2_QUANTIZATION_LIM_RANGE;
  };

  Vivid(const Setting& setting, std::uint32_t width, std::uint32_t height)
      : device_(open(setting.is_multiplanar ? "/dev/video1" : "/dev/video0", O_RDWR)),
        type_(setting.is_multiplanar ? V4L2_BUF_TYPE_VIDEO_CAPTURE_MPLANE
                                     : V4L2_BUF_TYPE_VIDEO_CAPTURE) {
    constexpr std::uint32_t controls = 0x00F0F000;      // vivid's own are numbered from here.
    ask(VIDIOC_S_CTRL, v4l2_control{controls, 1});      // The bars are at 100%.
    ask(VIDIOC_S_CTRL, v4l2_control{controls + 1, 2});  // No text covers them.
    ask(VIDIOC_S_CTRL, v4l2_control{controls + 27, setting.encoding});
    ask(VIDIOC_S_CTRL, v4l2_control{controls + 28, setting.range});

    v4l2_format format{.type = type_};
    format.fmt.pix = {.width = width, .height = height, .pixelformat = setting.pixels};
    ask(VIDIOC_S_FMT, format);  // Both kinds of format begin with those three fields.
    EXPECT_EQ(format.fmt.pix.pixelformat, setting.pixels);
    memories_ = setting.is_multiplanar ? format.fmt.pix_mp.num_planes : 1;
    v4l2_requestbuffers request{.count = 2, .type = type_, .memory = V4L2_MEMORY_MMAP};
    ask(VIDIOC_REQBUFS, request);
    for (std::uint32_t index = 0; index < request.count; ++index) {
      std::vector<int> descriptors;
      for (std::uint32_t plane = 0; plane < memories_; ++plane) {
        v4l2_exportbuffer exported{.type = type_, .index = index, .plane = plane};
        ask(VIDIOC_EXPBUF, exported);
        descriptors.push_back(exported.fd);
      }
      buffers_.emplace_back(format, descriptors);
      for (const int descriptor : descriptors) close(descriptor);
      queue(index);
    }
    ask(VIDIOC_STREAMON, type_);
  }

  /// The buffer goes back to the camera when the frame and its work are gone.
  Frame next() {
    v4l2_plane planes[VIDEO_MAX_PLANES]{};
    v4l2_buffer filled = describe(0, planes);
    ask(VIDIOC_DQBUF, filled);
    return buffers_[filled.index].frame(filled, [this, index = filled.index] { queue(index); });
  }

  int memories() const { return static_cast<int>(memories_); }

 private:
  void ask(unsigned long request, auto&& argument) const {
    if (ioctl(device_.get(), request, &argument) != 0) throw std::runtime_error(posix::describe());
  }

  v4l2_buffer describe(std::uint32_t index, v4l2_plane* planes) const {
    return {.index = index,
            .type = type_,
            .memory = V4L2_MEMORY_MMAP,
            .m = {.planes = V4L2_TYPE_IS_MULTIPLANAR(type_) ? planes : nullptr},
            .length = memories_};
  }

  void queue(std::uint32_t index) const {
    v4l2_plane planes[VIDEO_MAX_PLANES]{};
    ask(VIDIOC_QBUF, describe(index, planes));
  }

  const posix::Descriptor device_;
  const std::uint32_t type_;
  std::uint32_t memories_ = 0;
  std::vector<V4l2Buffer> buffers_;
};

class Camera : public testing::Test {
 protected:
  static constexpr int side = 24;  // A bar is three pixels wide.

  /// Checks the middle of each bar. The camera's own rounding moves a level by up to four.
  void expect_bars() {
    const auto values = input_->read<float>();
    const int lit[3][8] = {
        {1, 1, 0, 0, 1, 1, 0, 0}, {1, 1, 1, 1, 0, 0, 0, 0}, {1, 0, 1, 0, 1, 0, 1, 0}};
    for (int row = 0; row < 3 * side; ++row) {
      for (int bar = 0; bar < 8; ++bar) {
        const int wanted = 255 * lit[row / side][bar];
        ASSERT_NEAR(values[row * side + 3 * bar + 1], wanted, 4)
            << "channel " << row / side << ", row " << row % side << ", bar " << bar;
      }
    }
  }

  const Device importer_ = Device::open("phys:dmabuf");
  const Device device_ = Device::open("phys:hugetlb");
  const Buffer input_ =
      TensorBuffer::create({"input", {1, 3, side, side}, DType::float32}, device_);
};

TEST_F(Camera, AFrameIsReadInPlaceWithTheSameFewSyncsAtAnySize) {
  for (const Vivid::Setting setting : {Vivid::Setting{false, V4L2_PIX_FMT_NV12},
                                       {false, V4L2_PIX_FMT_YUYV},
                                       {true, V4L2_PIX_FMT_NV12M}}) {
    std::vector<int> syncs;
    for (const auto& [width, height] : {std::pair{320, 180}, {1280, 720}}) {
      Vivid camera(setting, width, height);
      // The third frame is in a buffer that has been read before, and was given back.
      for (int skipped = 0; skipped < 2; ++skipped) preprocess({camera.next()}, *input_);
      input_->fill(-1);
      dma_buf_syncs = 0;
      const Frame frame = camera.next();
      SCOPED_TRACE(frame.to_string());
      ASSERT_EQ(frame.height(), height);
      preprocess({frame}, *input_);
      syncs.push_back(dma_buf_syncs);
      expect_bars();
      // A sync ends the last access and starts the next, and each plane has one.
      EXPECT_THAT(syncs.back(), testing::AllOf(testing::Ge(2 * camera.memories()),
                                               testing::Le(2 * frame.plane_count())));
    }
    EXPECT_EQ(syncs[0], syncs[1]);
  }
  EXPECT_EQ(importer_.statistics().bytes_staged + device_.statistics().bytes_staged, 0U);
}

TEST_F(Camera, BarsComeOutRightInEveryFormatAndColourSpace) {
  constexpr std::int32_t bt709 = V4L2_YCBCR_ENC_709;
  constexpr std::int32_t full = V4L2_QUANTIZATION_FULL_RANGE;
  const Vivid::Setting settings[] = {{false, V4L2_PIX_FMT_NV21, bt709},
                                     {false, V4L2_PIX_FMT_UYVY, V4L2_YCBCR_ENC_601, full},
                                     {false, V4L2_PIX_FMT_YUV420, bt709, full},
                                     {true, V4L2_PIX_FMT_YVU420},
                                     {true, V4L2_PIX_FMT_NV21M, bt709, full},
                                     {true, V4L2_PIX_FMT_YUV420M, bt709},
                                     {true, V4L2_PIX_FMT_YVU420M},
                                     {false, V4L2_PIX_FMT_RGB24, bt709, full},
                                     {false, V4L2_PIX_FMT_BGR24, bt709, full},
                                     {false, V4L2_PIX_FMT_RGBA32, bt709, full},
                                     {false, V4L2_PIX_FMT_RGBX32, bt709, full},
                                     {false, V4L2_PIX_FMT_ABGR32, bt709, full},
                                     {false, V4L2_PIX_FMT_XBGR32, bt709, full},
                                     {false, V4L2_PIX_FMT_BGR32, bt709, full}};
  const Stream stream(device_);
  for (const Vivid::Setting& setting : settings) {
    SCOPED_TRACE(std::string(reinterpret_cast<const char*>(&setting.pixels), 4));
    Vivid camera(setting, 320, 180);
    input_->fill(-1);
    preprocess({camera.next()}, *input_, {}, stream);
    stream.synchronize();
    expect_bars();
  }
}

}  // namespace
}  // namespace tbuf::phys_test

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): libc's names are reserved.
extern "C" [[gnu::visibility("default")]] int ioctl(int file, unsigned long request, ...) noexcept {
  std::va_list arguments;
  va_start(arguments, request);
  void* const argument = va_arg(arguments, void*);
  va_end(arguments);
  if (request == DMA_BUF_IOCTL_SYNC) ++tbuf::phys_test::dma_buf_syncs;
  return static_cast<int>(syscall(SYS_ioctl, file, request, argument));
}
