// Memory that comes as a file descriptor or an EGLImage, on the double.
#include <cudaEGL.h>
#include <fcntl.h>
#include <sys/mman.h>

#include "backends/posix/descriptor.h"
#include "tests/backends/cuda/double_fixture.h"
#include "tests/support/values.h"

// In these tests an EGLImage, and the resource that is registered for it, is its CUeglFrame.
CUresult cuGraphicsEGLRegisterImage(CUgraphicsResource* pCudaResource, EGLImageKHR image,
                                    unsigned /*flags*/) {
  *pCudaResource = static_cast<CUgraphicsResource>(image);
  return CUDA_SUCCESS;
}

CUresult cuGraphicsResourceGetMappedEglFrame(CUeglFrame* eglFrame, CUgraphicsResource resource,
                                             unsigned /*index*/, unsigned /*mipLevel*/) {
  *eglFrame = *reinterpret_cast<CUeglFrame*>(resource);
  return CUDA_SUCCESS;
}

CUresult cuGraphicsUnregisterResource(CUgraphicsResource resource) {
  *reinterpret_cast<CUeglFrame*>(resource) = {};
  return CUDA_SUCCESS;
}

namespace tbuf {
namespace {

void check(CUresult result) { EXPECT_EQ(result, CUDA_SUCCESS); }

/// The manual shows this function. `pitches` are the two of the surface's `planeParams`.
Frame frame_from_egl(EGLImageKHR image, const unsigned* pitches, const Device& gpu) {
  auto context = reinterpret_cast<CUcontext>(gpu.native_handle());
  CUgraphicsResource resource = nullptr;
  CUeglFrame egl{};
  check(cuCtxPushCurrent(context));
  check(cuGraphicsEGLRegisterImage(&resource, image, CU_GRAPHICS_MAP_RESOURCE_FLAGS_READ_ONLY));
  check(cuGraphicsResourceGetMappedEglFrame(&egl, resource, 0, 0));
  check(cuCtxPopCurrent(&context));
  const auto unregister = [context, resource]() mutable {  // It may run on any thread.
    cuCtxPushCurrent(context);
    cuGraphicsUnregisterResource(resource);
    cuCtxPopCurrent(&context);
  };
  const auto plane = [&](int i) { return reinterpret_cast<std::uint64_t>(egl.frame.pPitch[i]); };
  return Frame::wrap_device(PixelFormat::nv12, egl.width, egl.height,
                            {{plane(0), pitches[0]}, {plane(1), pitches[1]}}, gpu,
                            ColorSpace::bt601, unregister);
}

class Descriptors : public OnDouble {
 protected:
  using Type = MemoryHandle::Type;

  static constexpr std::int64_t file_size = 8192;
  static constexpr cuda_double::Machine orin{.gpus = 1, .integrated = true};
  static constexpr cuda_double::Machine thor{
      .gpus = 1, .integrated = true, .compute_capability = 110, .imports_dma_bufs = true};

  Descriptors() { EXPECT_EQ(write(file_.get(), values_.data(), file_size), file_size); }

  MemoryHandle handle(Type type, std::uint64_t offset = 0) const {
    return {type, static_cast<std::uint64_t>(file_.get()), offset};
  }

  std::unique_ptr<TensorBuffer> import(Type type, std::uint64_t offset, std::int64_t size) const {
    return TensorBuffer::import_memory(bytes(size), handle(type, offset), Device::open("cuda:0"));
  }

  std::uint8_t byte_at(off_t offset) const {
    std::uint8_t value = 0;
    EXPECT_EQ(pread(file_.get(), &value, 1, offset), 1);
    return value;
  }

  /// The file holds NV12 of 48x32 pixels with a pitch of 64, and its chroma at 4096.
  void expect_preprocessed_in_place(const Frame& frame) const {
    const TensorDesc desc("input", {1, 3, 8, 12}, DType::float32);
    const auto input = TensorBuffer::create(desc, Device::open("cuda:0"), MemoryKind::device);
    const Counted copies("copies");
    const Counted launches("tbuf_preprocess_pairs");
    preprocess({frame}, *input);
    EXPECT_EQ(*copies, 0U);
    EXPECT_EQ(*launches, 1U);
    const auto expected = TensorBuffer::create(desc, Device::open("cpu"));
    preprocess(
        {Frame::wrap_host(PixelFormat::nv12, 48, 32, {{&values_[0], 64}, {&values_[4096], 64}})},
        *expected);
    EXPECT_EQ(values_of<float>(*input), values_of<float>(*expected));
  }

  const Bytes values_ = pattern(file_size);
  posix::Descriptor file_{memfd_create("test", MFD_CLOEXEC | MFD_ALLOW_SEALING)};
};

TEST_F(Descriptors, ACamerasDmaBufBecomesAFrameWithNoCopy) {
  cuda_double::set_machine(thor);
  expect_preprocessed_in_place(Frame::import_memory(
      PixelFormat::nv12, 48, 32, {{handle(Type::dma_buf), 64}, {handle(Type::dma_buf, 4096), 64}},
      Device::open("cuda:0")));
}

TEST_F(Descriptors, ImportsOfOneDmaBufShareAMappingThatOutlivesTheDescriptor) {
  cuda_double::set_machine(thor);
  auto first = import(Type::dma_buf, 3, 100);
  const auto second = import(Type::dma_buf, 53, 100);
  EXPECT_EQ(second->data_phy().first, first->data_phy().first + 50);
  first->fill_bytes(0);
  EXPECT_EQ(byte_at(102), 0);
  EXPECT_THAT([&] { import(Type::dma_buf, 1, file_size); }, testing::Throws<Error>());
  first.reset();
  file_ = posix::Descriptor();
  Bytes expected(50);
  expected.insert(expected.end(), &values_[103], &values_[153]);
  EXPECT_EQ(contents(*second), expected);
}

TEST_F(Descriptors, ADriverThatTakesNoDmaBufNamesTheOtherRoutes) {
  cuda_double::set_machine(orin);
  EXPECT_THAT([&] { import(Type::dma_buf, 0, 8); }, fails_with(ErrorCode::unsupported, "EGLImage"));
}

TEST_F(Descriptors, AnOpaqueDescriptorIsMappedAndStaysTheCallers) {
  const auto buffer = import(Type::opaque_fd, 100, 4);
  EXPECT_EQ(contents(*buffer), Bytes(&values_[100], &values_[104]));
  for (const char* call : {"cuImportExternalMemory", "cuExternalMemoryGetMappedBuffer"}) {
    const int lowest_free = posix::Descriptor(dup(0)).get();
    cuda_double::fail_call(call, CUDA_ERROR_UNKNOWN);
    EXPECT_THAT([&] { import(Type::opaque_fd, 0, 4); }, fails_with(ErrorCode::device, "UNKNOWN"));
    EXPECT_EQ(posix::Descriptor(dup(0)).get(), lowest_free) << "a descriptor leaked";
  }
  buffer->fill_bytes(0);
  EXPECT_EQ(byte_at(103), 0);
}

TEST_F(Descriptors, AMemfdIsPinnedAndAnIntegratedGpuReadsItInPlace) {
  EXPECT_EQ(import(Type::memfd, 5, 100)->get_location(), TensorBuffer::location_t::HOST_VIRT);
  cuda_double::set_machine(orin);
  import(Type::memfd, 8000, 100)->fill_bytes(values_[0], Stream(Device::open("cuda:0")));
  EXPECT_EQ(byte_at(8099), values_[0]);

  ASSERT_EQ(fcntl(file_.get(), F_ADD_SEALS, F_SEAL_FUTURE_WRITE), 0);
  const auto sealed = import(Type::memfd, 0, file_size);
  EXPECT_TRUE(sealed->is_read_only());
  expect_preprocessed_in_place(
      Frame::view(*sealed, PixelFormat::nv12, 48, 32, {{0, 64}, {4096, 64}}));
}

TEST_F(Descriptors, AnEglImageBecomesAFrameWithNoCopy) {
  cuda_double::set_machine(orin);
  const Device gpu = Device::open("cuda:0");
  const auto mapping = import(Type::opaque_fd, 0, file_size);
  auto* const first = reinterpret_cast<std::byte*>(mapping->data_phy().first);
  CUeglFrame surface{
      {.pPitch = {first, first + 4096}}, 48, 32, 0, 64, 2, 1, CU_EGL_FRAME_TYPE_PITCH};
  const unsigned pitches[] = {64, 64};
  {
    const Frame frame = frame_from_egl(&surface, pitches, gpu);
    expect_preprocessed_in_place(frame);
    EXPECT_EQ(surface.width, 48U);
  }
  EXPECT_EQ(surface.width, 0U) << "it is still registered";
}

}  // namespace
}  // namespace tbuf
