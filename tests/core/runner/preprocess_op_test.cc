// The built-in op `preprocess`, which must give the bits of the call of that name.
#include <gtest/gtest.h>
#include <tbuf/tbuf.h>

#include <algorithm>
#include <array>
#include <random>

#include "tests/support/allocations.h"
#include "tests/support/refusal.h"
#include "tests/support/values.h"

namespace tbuf {
namespace {

using Buffer = std::unique_ptr<TensorBuffer>;
using Buffers = std::vector<TensorBuffer*>;
using Bytes = std::vector<std::uint8_t>;
using Sizes = std::vector<std::int64_t>;

TensorDesc plane(const char* name, Sizes shape) { return {name, std::move(shape), DType::uint8}; }

Fields fields_for(const char* pixel_format) {
  return Fields().set("pixel_format", pixel_format).set("width", 12).set("height", 10);
}

Pipeline from_planes(const Fields& fields, const std::vector<TensorDesc>& planes) {
  Pipeline pipeline{planes, {{Op("preprocess", fields), {}, {"input"}}}};
  for (const TensorDesc& desc : planes) pipeline.steps[0].inputs.push_back(desc.get_name());
  return pipeline;
}

Bytes bytes_of(TensorBuffer& buffer) {
  Bytes bytes(buffer.get_tensor()->get_data_size());
  const auto host = TensorBuffer::wrap_host(buffer.get_tensor()->with_strides({}), bytes.data());
  TensorBuffer::copy_tensor_buffer(&buffer, host.get());
  return bytes;
}

class PreprocessOps : public testing::TestWithParam<const char*> {
 protected:
  /// Noise, with 3 more pixels than the shape has in each row.
  Buffer pitched(Sizes shape, int column_axis, const Device& device) {
    const std::int64_t columns = std::exchange(shape[column_axis], shape[column_axis] + 3);
    const TensorDesc desc = plane("plane", shape);
    Bytes noise(desc.get_data_size());
    std::ranges::generate(noise, [this] { return static_cast<std::uint8_t>(random_()); });
    return holding(desc, noise, device, MemoryKind::device)->slice(column_axis, 1, columns + 1);
  }

  /// What the call gives for the frames, in a tensor like `output`.
  static Bytes by_call(const std::vector<Frame>& frames, TensorBuffer& output,
                       const PreprocessOptions& options = {}) {
    const auto to =
        TensorBuffer::create(output.get_tensor()->with_strides({}), Device::open("cpu"));
    preprocess(frames, *to, options);
    return bytes_of(*to);
  }

  const Device device_ = Device::open(GetParam());
  std::mt19937 random_{12};
};

INSTANTIATE_TEST_SUITE_P(, PreprocessOps, testing::Values("cpu", "sim"));

TEST_P(PreprocessOps, APitchedFrameOfEachFormatIsReadInPlace) {
  const std::vector<Sizes> semi_planar{{21, 35}, {11, 18, 2}};
  const std::vector<std::pair<const char*, std::vector<Sizes>>> formats{
      {"nv12", semi_planar},   {"nv21", semi_planar},   {"i420", {{21, 35}, {11, 18}, {11, 18}}},
      {"yuyv", {{21, 34, 2}}}, {"uyvy", {{21, 34, 2}}}, {"gray", {{21, 35}}},
      {"gray", {{21, 35, 1}}}, {"rgb", {{21, 35, 3}}},  {"bgr", {{21, 35, 3}}},
      {"rgba", {{21, 35, 4}}}, {"bgra", {{21, 35, 4}}}};
  for (const auto& [format, shapes] : formats) {
    std::vector<TensorDesc> declared;
    std::vector<Buffer> owned;
    Buffers planes;
    for (const Sizes& shape : shapes) {
      declared.push_back(plane(std::array{"a", "b", "c"}[declared.size()], shape));
      planes.push_back(owned.emplace_back(pitched(shape, 1, device_)).get());
    }
    const auto runner = Runner::create(from_planes(fields_for(format), declared), device_);
    TensorBuffer& output = *runner->get_outputs()[0];
    EXPECT_EQ(output.get_tensor()->to_string(), "'input' float32 [1, 3, 10, 12] NCHW");
    runner->wait(runner->execute_async(planes, {&output}).first);
    EXPECT_EQ(runner->statistics().bytes_staged, 0) << format;
    EXPECT_EQ(bytes_of(output), by_call({Frame(parse_pixel_format(format), planes)}, output));
  }
}

TEST_P(PreprocessOps, EveryFieldCountsAndSurvivesSaving) {
  const Pipeline written = Pipeline::from_json(R"({
    "inputs": [{"name": "y", "shape": [-1, -1, -1], "dtype": "uint8"},
               {"name": "uv", "shape": [-1, -1, -1, 2], "dtype": "uint8"}],
    "ops": [{"op": "preprocess", "inputs": ["y", "uv"], "outputs": ["input"], "fields": {
      "pixel_format": "nv12", "color": "bt709", "crop": [3, 5, 27, 13], "width": 12, "height": 10,
      "fit": "letterbox", "filter": "bicubic", "antialias": true, "order": "bgr", "pad": [1, 20, 200],
      "mean": [100, 110, 120], "stddev": 58.5, "dtype": "int8", "layout": "NHWC", "fix_point": 5}}]})");
  const Pipeline loaded = Pipeline::from_json(written.to_json());
  EXPECT_EQ(loaded.to_json(), written.to_json());
  const PreprocessOptions options{Fit::letterbox, Filter::bicubic, true,   ChannelOrder::bgr,
                                  {1, 20, 200},   {100, 110, 120}, {58.5F}};
  const auto runner = Runner::create(loaded, device_);
  for (const auto& [count, height] : {std::pair{3, 20}, {2, 30}, {2, 18}, {1, 18}}) {
    const Buffer y = pitched({count, height, 32}, 2, device_);
    const Buffer uv = pitched({count, height / 2, 16, 2}, 2, device_);
    runner->run({y.get(), uv.get()}, runner->get_outputs());
    TensorBuffer& output = *runner->get_outputs()[0];
    EXPECT_EQ(*output.get_tensor(), TensorDesc("input", {count, 10, 12, 3}, DType::int8)
                                        .with_layout("NHWC")
                                        .with_quantization(Quantization::fix_point(5)));
    std::vector<Frame> frames;
    for (int i = 0; i < count; ++i) {
      const Frame whole(PixelFormat::nv12, {y->item(i).get(), uv->item(i).get()},
                        ColorSpace::bt709);
      frames.push_back(whole.crop(3, 5, 27, 13));
    }
    EXPECT_EQ(bytes_of(output), by_call(frames, output, options));
  }
  EXPECT_EQ(runner->statistics().bytes_staged, 0);
}

TEST_P(PreprocessOps, FramesMayLieApartAndFillAPitchedOutput) {
  const std::array items{pitched({1, 9, 30, 3}, 2, device_), pitched({1, 9, 30, 3}, 2, device_)};
  const Buffer batch = TensorBuffer::from_items(std::array{items[0].get(), items[1].get()});
  const Fields fields =
      fields_for("rgb").set("fit", "crop").set("dtype", "uint8").set("channels", 1);
  const auto runner = Runner::create(from_planes(fields, {plane("rgb", {4, 9, 30, 3})}), device_);
  const Buffer rows = pitched({2, 1, 10, 12}, 3, device_);
  const Buffer output = rows->view(rows->get_tensor()->with_layout("NCHW"));
  runner->run({batch.get()}, {output.get()});
  const std::vector frames{Frame(PixelFormat::rgb, {items[0].get()}),
                           Frame(PixelFormat::rgb, {items[1].get()})};
  EXPECT_EQ(bytes_of(*output), by_call(frames, *output, {.fit = Fit::crop}));
  EXPECT_EQ(runner->statistics().bytes_staged, 0);
}

TEST_P(PreprocessOps, APlaneWithGapsInItsRowsIsStagedAndExplained) {
  const Buffer rgba = pitched({8, 9, 4}, 1, device_);
  const Buffer rgb = rgba->slice(2, 0, 3);
  const auto runner =
      Runner::create(from_planes(fields_for("rgb"), {plane("rgb", {8, 9, 3})}), device_);
  TensorBuffer& output = *runner->get_outputs()[0];
  runner->run({rgb.get()}, {&output});
  EXPECT_EQ(bytes_of(output), by_call({Frame(PixelFormat::rgba, {rgba.get()})}, output));
  const RunnerStatistics::Tensor counted = runner->statistics().tensors.at(0);
  EXPECT_EQ(counted.bytes_staged, 8 * 9 * 3);
  EXPECT_TRUE(counted.remedy.starts_with("The bytes of its rows"));
}

TEST_P(PreprocessOps, AHostFrameGoesBackToItsOwnerAfterTheJob) {
  Bytes pixels(16, 7);
  bool released = false;
  Buffer gray =
      TensorBuffer::wrap_host(plane("gray", {4, 4}), pixels.data(), [&] { released = true; });
  const auto runner = Runner::create(
      from_planes(fields_for("gray").set("layout", "HW"), {plane("gray", {4, 4})}), device_);
  runner->run({gray.get()}, runner->get_outputs());
  EXPECT_EQ(values_of<float>(*runner->get_outputs()[0]), std::vector<float>(120, 7));
  gray.reset();
  EXPECT_TRUE(released);
}

TEST(PreprocessOp, AJobAllocatesNothingOnceWarmAndAnEmptyBatchIsNoError) {
  const auto runner = Runner::create(from_planes(fields_for("rgb"), {plane("rgb", {-1, 8, 8, 3})}),
                                     Device::open("cpu"));
  for (const std::int64_t count : {2, 0}) {
    runner->set_input_shape("rgb", {count, 8, 8, 3});
    runner->get_inputs()[0]->fill(1);
    const auto run = [&] { runner->run(runner->get_inputs(), runner->get_outputs()); };
    run();
    EXPECT_EQ(allocations_in(run), 0);
    EXPECT_EQ(runner->get_outputs()[0]->get_tensor()->get_shape(), (Sizes{count, 3, 10, 12}));
  }
}

TEST(PreprocessOp, WrongFieldsAreNamed) {
  const auto with = [](const char* name, const auto& value) {
    return Op("preprocess", fields_for("rgb").set(name, value));
  };
  EXPECT_REFUSED(Op("preprocess"), invalid_argument, "op 'preprocess'", "'pixel_format'");
  EXPECT_REFUSED(with("size", 3), invalid_argument, "no field 'size'", "width");
  EXPECT_REFUSED(with("width", 0), invalid_argument, "'width' is 0");
  EXPECT_REFUSED(with("fit", "zoom"), invalid_argument, "'zoom'", "letterbox");
  EXPECT_REFUSED(with("pad", 256), invalid_argument, "pad 256");
  EXPECT_REFUSED(with("pad", std::vector{1, 2}), invalid_argument, "'pad' holds 2");
  EXPECT_REFUSED(with("crop", std::vector{0, 0, 0, 4}), invalid_argument, "'crop'");
  EXPECT_REFUSED(with("channels", 4), invalid_argument, "'channels' is 4");
  EXPECT_REFUSED(with("layout", "NCW"), invalid_argument, "H and W");
  EXPECT_REFUSED(with("mean", std::vector{1, 2}), invalid_argument, "mean has 2");
  EXPECT_REFUSED(Op("preprocess", fields_for("rgb"), "2"), unavailable, "preprocess 1");
}

TEST(PreprocessOp, WrongPlanesAreNamed) {
  const auto describe = [](const Fields& fields, const std::vector<TensorDesc>& planes) {
    return Op("preprocess", fields).describe_outputs(planes);
  };
  const TensorDesc y = plane("y", {9, 16});
  EXPECT_REFUSED(describe(fields_for("nv12"), {y}), invalid_argument, "nv12 has 2, not 1");
  EXPECT_REFUSED(describe(fields_for("nv12"), {y, plane("uv", {4, 8, 2})}), invalid_argument,
                 "plane 1", "[5, 8, 2]", "'uv'");
  EXPECT_REFUSED(describe(fields_for("gray"), {y.with_dtype(DType::int8)}), invalid_argument,
                 "uint8 [H, W]");
  EXPECT_REFUSED(describe(fields_for("gray"), {y.with_layout("WH")}), invalid_argument, "[H, W]");
  EXPECT_REFUSED(describe(fields_for("yuyv"), {plane("p", {4, 5, 2})}), invalid_argument, "even");
  EXPECT_REFUSED(describe(fields_for("gray"), {plane("p", {0, 5})}), invalid_argument, "5x0");
  EXPECT_REFUSED(describe(fields_for("gray").set("crop", std::vector{8, 0, 9, 9}), {y}),
                 out_of_range, "16x9", "outside");
  EXPECT_REFUSED(describe(fields_for("gray").set("layout", "CHW"), {plane("p", {2, 4, 4})}),
                 invalid_argument, "2 frames", "no N");
}

}  // namespace
}  // namespace tbuf
