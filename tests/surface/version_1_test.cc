// Plugins and files that were made for the first release.
#include <fstream>
#include <sstream>

#include "tests/conformance/conforms.h"
#include "tests/support/values.h"

namespace tbuf {
namespace {

const std::filesystem::path saved = "tests/surface/saved";

TEST(Version1, ABackendInCConforms) {
  EXPECT_TRUE(conformance::conforms(Device::open("plain_c"), {"import", "freed memory"}));
}

TEST(Version1, ASavedPipelineRunsAnOpInC) {
  const Pipeline pipeline = Pipeline::load(saved / "pipeline.json");
  const std::vector inputs{TensorDesc("image", {-1, 1, 1, 2}, DType::uint8)
                               .with_layout("NHWC")
                               .with_quantization(Quantization::affine({0.5, 2}, {1, 0}, 3)),
                           TensorDesc("packed", {1, 1, 1, 1}, DType::int8)
                               .with_format(Format::chw4)
                               .with_attr("fix_point", 2)};
  EXPECT_EQ(pipeline.inputs, inputs);
  for (const char* uri : {"sim", "plain_c"}) {
    const auto runner = Runner::create(pipeline, Device::open(uri));
    runner->set_input_shape("image", {1, 1, 1, 2});
    set_values<std::uint8_t>(*runner->get_inputs()[0], {9, 3});
    runner->run(runner->get_inputs(), runner->get_outputs());
    // The values are 4 and 6, then reversed, less 1, at fix_point 1, and plus 100.
    EXPECT_EQ(values_of<std::int8_t>(*runner->get_outputs()[0]),
              (std::vector<std::int8_t>{110, 106}));
  }
}

TEST(Version1, SavedFieldsOpenWhole) {
  Fields expected;
  expected.set("count", std::int64_t{-3}).set("rate", 0.1).set("on", true).set("name", "é");
  expected.set("floats", std::vector{0.1F, -2.0F}).set("bytes", std::vector{std::byte{0xab}});
  expected.set("long", std::vector<std::uint8_t>(257, 1));
  std::stringstream text;
  text << std::ifstream(saved / "fields.json").rdbuf();
  EXPECT_EQ(Fields::from_json(text.str()), expected);
}

TEST(Version1, SavedTensorsOpenWhole) {
  for (const char* file : {"grid.npy", "grid.safetensors", "grid.tensor", "grid.bin"}) {
    LoadOptions options;
    if (file_format(file) == FileFormat::raw)
      options = {.dtype = DType::float32, .shape = {{-1, 3}}};
    const auto grid = load(saved / file, Device::open("cpu"), options);
    EXPECT_EQ(*grid->get_tensor(), TensorDesc("grid", {2, 3}, DType::float32)) << file;
    EXPECT_EQ(values_of<float>(*grid), (std::vector<float>{0, 1, 2, 3, 4, 5})) << file;
  }
}

}  // namespace
}  // namespace tbuf
