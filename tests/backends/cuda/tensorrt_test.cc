// <tbuf/interop/tensorrt.hpp>, on a fake of TensorRT and the driver's double.
#include "tbuf/interop/tensorrt.hpp"

#include "tbuf/interop/cuda.hpp"
#include "tests/backends/cuda/double_fixture.h"
#include "tests/backends/cuda/tensorrt_fake.h"

namespace tbuf {
namespace {

class TensorRt : public OnDouble {
 protected:
  using Context = fake_tensorrt::Context;
  using Engine = fake_tensorrt::Engine;
  using Dims = fake_tensorrt::Dims;
  using enum fake_tensorrt::DataType;
  using enum fake_tensorrt::TensorFormat;
  using enum fake_tensorrt::TensorIOMode;
  using enum fake_tensorrt::TensorLocation;

  /// Its work is to copy `bytes` bytes from the input to the output.
  struct CopyingContext : Context {
    void enqueueV3(cudaStream_t stream) const {
      cuMemcpyAsync(reinterpret_cast<CUdeviceptr>(addresses.at("scores")),
                    reinterpret_cast<CUdeviceptr>(addresses.at("images")), bytes, stream);
    }

    std::size_t bytes = 0;
  };

  static TensorDesc described(const Dims& dims, fake_tensorrt::DataType type,
                              fake_tensorrt::TensorFormat format = kLINEAR) {
    return tensorrt::describe(Engine{{{"t", kINPUT, dims, type, {format}}}}, "t");
  }
};

TEST_F(TensorRt, EachDataTypeHasItsDtype) {
  for (const auto& [type, dtype] : {std::pair{kFLOAT, DType::float32},
                                    {kHALF, DType::float16},
                                    {kINT8, DType::int8},
                                    {kINT32, DType::int32},
                                    {kBOOL, DType::boolean},
                                    {kUINT8, DType::uint8},
                                    {kFP8, DType::float8_e4m3fn},
                                    {kBF16, DType::bfloat16},
                                    {kINT64, DType::int64},
                                    {kINT4, DType::int4}}) {
    EXPECT_EQ(described({2, {-1, 6}}, type), TensorDesc("t", {-1, 6}, dtype));
  }
  EXPECT_EQ(described({0}, kFLOAT), TensorDesc("t", {}, DType::float32));
  EXPECT_THAT([] { described({1, {2}}, kFP4); }, fails_with(ErrorCode::unsupported, "DataType 10"));
  EXPECT_THAT([] { tensorrt::describe(Engine{}, "typo"); },
              fails_with(ErrorCode::invalid_argument, "'typo' is no input or output"));
}

TEST_F(TensorRt, EachFormatIsDescribedOrRefused) {
  const Dims image{4, {-1, 3, 5, 7}};
  const auto planar = TensorDesc("t", {-1, 3, 5, 7}, DType::float16).with_layout("NCHW");
  for (const auto& [theirs, ours] : {std::pair{kCHW2, Format::chw2},
                                     {kCHW4, Format::chw4},
                                     {kCHW16, Format::chw16},
                                     {kCHW32, Format::chw32},
                                     {kHWC8, Format::hwc8},
                                     {kHWC16, Format::hwc16}}) {
    EXPECT_EQ(described(image, kHALF, theirs), planar.with_format(ours));
  }
  EXPECT_EQ(described(image, kUINT8, kHWC),
            TensorDesc("t", {-1, 5, 7, 3}, DType::uint8).with_layout("NHWC"));
  EXPECT_EQ(described({3, {3, 5, 7}}, kUINT8, kHWC),
            TensorDesc("t", {5, 7, 3}, DType::uint8).with_layout("HWC"));
  EXPECT_EQ(described({5, {1, 3, 4, 5, 7}}, kFLOAT, kDHWC),
            TensorDesc("t", {1, 4, 5, 7, 3}, DType::float32).with_layout("NDHWC"));
  for (const auto format : {kDHWC8, kCDHW32, kDLA_LINEAR, kDLA_HWC4}) {
    EXPECT_THAT([&] { described(image, kHALF, format); },
                fails_with(ErrorCode::unsupported, "kLINEAR"));
  }
}

TEST_F(TensorRt, BuffersHaveTheContextsShapesAndItsProfilesFormats) {
  const Engine engine{{{"out", kOUTPUT, {4, {-1, 3, 2, 2}}, kINT8, {kLINEAR, kCHW4}, kDEVICE, "in"},
                       {"in", kINPUT, {4, {-1, 3, 2, 2}}, kFLOAT, {kLINEAR, kLINEAR}}}};
  Context context{engine, 1};
  context.setInputShape("in", {4, {5, 3, 2, 2}});
  const BufferManager buffers = tensorrt::make_buffers(engine, context, Device::open("cuda:0"));
  EXPECT_EQ(buffers.size("in"), 5U * 3 * 4 * 4);
  EXPECT_EQ(buffers.size("out"), 5U * 4 * 4);
}

TEST_F(TensorRt, AJobRunsAtEachBatchSize) {
  const Application application;
  const Engine model{{{"images", kINPUT, {2, {-1, 9000}}},
                      {"scores", kOUTPUT, {2, {-1, 9000}}, kFLOAT, {kLINEAR}, kDEVICE, "images"}}};
  CopyingContext execution{{model}};
  const Engine* const engine = &model;
  CopyingContext* const context = &execution;

  const Stream stream(Device::open("cuda:0"));
  BufferManager buffers = tensorrt::make_buffers(*engine, *context, stream.device());
  for (const std::int64_t batch : {2, 64, 0, 1}) {
    buffers.set_shape("images", {batch, 9000});
    tensorrt::bind(buffers, *context);
    EXPECT_NE(context->addresses.at("images"), nullptr);
    if (batch == 0) continue;
    context->bytes = batch * 9000 * 4;
    buffers.get_host_tensor("images").fill_bytes(batch);
    buffers.copy_input_to_device_async(stream);
    context->enqueueV3(cuda::native_stream(stream));
    buffers.copy_output_to_host_async(stream);
    stream.synchronize();
    EXPECT_TRUE(contents(buffers.get_host_tensor("scores")) == Bytes(context->bytes, batch));
  }
  buffers.set_shape("images", {65, 9000});
  EXPECT_THAT([&] { tensorrt::bind(buffers, *context); },
              fails_with(ErrorCode::invalid_argument, "optimisation profile"));
}

TEST_F(TensorRt, ChannelsLastShapesGoBackInTheEnginesOrder) {
  const Engine engine{{{"in", kINPUT, {4, {1, 3, -1, -1}}, kUINT8, {kHWC}},
                       {"out", kOUTPUT, {4, {1, 3, -1, -1}}, kFLOAT, {kLINEAR}, kDEVICE, "in"}}};
  Context context{engine};
  BufferManager buffers = tensorrt::make_buffers(engine, context, Device::open("cuda:0"));
  EXPECT_THAT([&] { tensorrt::bind(buffers, context); },
              fails_with(ErrorCode::invalid_argument, "set_shape"));
  buffers.set_shape("in", {1, 5, 7, 3});
  tensorrt::bind(buffers, context);
  EXPECT_THAT(buffers.get_outputs()[0]->get_tensor()->get_shape(),
              testing::ElementsAre(1, 3, 5, 7));
}

TEST_F(TensorRt, AShapeInputIsBoundOnTheHostAndSizesItsOutput) {
  Engine engine{{{"shape", kINPUT, {1, {2}}, kINT64, {kLINEAR}, kHOST},
                 {"out", kOUTPUT, {2, {-1, -1}}, kUINT8, {kLINEAR}, kDEVICE, "shape"}}};
  Context context{engine};
  BufferManager buffers = tensorrt::make_buffers(engine, context, Device::open("cuda:0"));
  std::ranges::copy(std::array{3, 5}, static_cast<std::int64_t*>(buffers.get_host_buffer("shape")));
  tensorrt::bind(buffers, context);
  EXPECT_EQ(buffers.size("out"), 15U);
  EXPECT_EQ(context.addresses.at("out"), buffers.get_device_buffer("out"));

  engine.tensors[1].location = kHOST;
  EXPECT_THAT([&] { tensorrt::make_buffers(engine, context, Device::open("cuda:0")); },
              fails_with(ErrorCode::unsupported, "'out' is an output that lies on the host"));
}

TEST_F(TensorRt, AnOutputWhoseSizeDependsOnTheDataNeedsRoomForTheMost) {
  const Engine engine{{{"boxes", kOUTPUT, {2, {-1, 4}}}}};
  Context context{engine};
  BufferManager buffers = tensorrt::make_buffers(engine, context, Device::open("cuda:0"));
  EXPECT_THAT([&] { tensorrt::bind(buffers, context); },
              fails_with(ErrorCode::invalid_argument, "set_shape"));
  buffers.set_shape("boxes", {24, 4});
  EXPECT_THAT([&] { tensorrt::bind(buffers, context); },
              fails_with(ErrorCode::out_of_range, "up to 400 bytes"));
  buffers.set_shape("boxes", {25, 4});
  tensorrt::bind(buffers, context);
  EXPECT_EQ(context.addresses.at("boxes"), buffers.get_device_buffer("boxes"));
}

}  // namespace
}  // namespace tbuf
