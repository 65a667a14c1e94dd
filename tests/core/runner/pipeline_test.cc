// Fields, ops, and pipelines in code and in files.
#include <bit>
#include <cmath>
#include <fstream>
#include <numeric>

#include "tests/core/runner/test_ops.h"
#include "tests/support/refusal.h"
#include "tests/support/values.h"

namespace tbuf {
namespace {

namespace fs = std::filesystem;
using test_ops::scale;
using test_ops::scaling;
using Floats = std::vector<float>;

Floats run_on(const Pipeline& pipeline, const Floats& values) {
  const auto runner = Runner::create(pipeline, Device::open("sim"));
  set_values(*runner->get_inputs()[0], values);
  runner->run(runner->get_inputs(), runner->get_outputs());
  return values_of<float>(*runner->get_outputs()[0]);
}

fs::path write_file(const char* name, const std::string& text) {
  fs::path path = fs::path(testing::TempDir()) / name;
  std::ofstream(path, std::ios::binary) << text;
  return path;
}

TEST(Fields, AreTyped) {
  const Fields fields = Fields().set("count", std::int64_t{3}).set("sizes", std::vector{1, 2});
  EXPECT_EQ(fields.value<std::int64_t>("count"), 3);
  EXPECT_REFUSED(fields.value<std::int32_t>("count"), invalid_argument, "'count'", "int64",
                 "int32");
  EXPECT_REFUSED(fields.value<int>("sizes"), invalid_argument, "2 values");
  EXPECT_REFUSED(fields.text("name"), invalid_argument, "'name'", "'count', 'sizes'");
}

TEST(Fields, EveryTypeAndBitSurvivesJson) {
  std::vector<std::int16_t> many(1000);
  std::iota(many.begin(), many.end(), -500);
  Fields fields;
  fields.set("text", "line\n\"é\"").set("latin 1", "\xe9").set("nul", std::string("a\0b", 3));
  fields.set("bytes", std::vector{std::byte{0}, std::byte{255}})
      .set("empty", Floats())
      .set("none", "");
  fields.set("flag", true).set("many", many).set("byte", std::uint8_t{200});
  fields.set("least", INT64_MIN).set("most", UINT64_MAX).set("whole", 2.0).set("tiny", 5e-324);
  fields.set("floats", Floats{0.1F, -0.0F, 3.4028235e38F});
  fields.set("special", Floats{std::bit_cast<float>(0x7fc01234), -INFINITY});
  EXPECT_EQ(Fields::from_json(fields.to_json()), fields);
}

TEST(Fields, PlainJsonTakesTheWidestType) {
  const Fields fields = Fields::from_json(R"({"a": 1, "b": [1, 2.5], "c": false, "d": [],
      "e": {"type": " Int8", "values": [-1]}, "f": {"type": "float16", "hex": "003C"}})");
  EXPECT_EQ(fields.value<std::int64_t>("a"), 1);
  EXPECT_EQ(fields.values<double>("b")[1], 2.5);
  EXPECT_FALSE(fields.value<bool>("c"));
  EXPECT_TRUE(fields.values<std::int64_t>("d").empty());
  EXPECT_EQ(fields.value<std::int8_t>("e"), -1);
  EXPECT_REFUSED(fields.value<float>("f"), invalid_argument, "float16");
}

TEST(Fields, BadJsonNamesTheFieldAndTheCause) {
  const std::pair<const char*, const char*> cases[] = {
      {"null", "give a string"},
      {"[[1]]", "an array"},
      {R"([1, "2"])", "not a value of type int64"},
      {"[true, 1]", "not a value of type bool"},
      {"9223372036854775808", "not a value of type int64"},
      {"{}", "\"type\""},
      {R"({"type": "int8", "values": 128})", "not a value of type int8"},
      {R"({"type": "uint8", "values": 1.5})", "not a value of type uint8"},
      {R"({"type": "float32", "values": 1e39})", "not a value of type float32"},
      {R"({"type": "int32", "hex": "00"})", "whole number"},
      {R"({"type": "bool", "hex": "02"})", "0 or 1"},
      {R"({"type": "int4", "hex": "00"})", "int4"},
      {R"({"type": "bytes", "hex": "0g"})", "hexadecimal"},
      {R"({"type": "int8", "value": 1})", "'value'"},
      {R"({"path": ""})", "not a path"}};
  for (const auto& [value, cause] : cases) {
    const std::string json = std::string(R"({"w": )") + value + "}";
    EXPECT_REFUSED(Fields::from_json(json), invalid_argument, "'w'", cause) << json;
  }
}

TEST(Ops, AreFoundByNameAndVersion) {
  EXPECT_EQ(scale(2).interface_version(), TBUF_ABI_VERSION);
  EXPECT_REFUSED(Op("scael"), unavailable, "'scael'",
                 "convert 1, positives 1, preprocess 1, scale 1", "TBUF_PLUGIN_PATH");
  EXPECT_REFUSED(Op("scale", {}, "2"), unavailable, "version '2'");
  EXPECT_REFUSED(Op("scale"), invalid_argument, "op 'scale'", "'factor' is missing");
  EXPECT_REFUSED(register_op(plugin::op_creator<test_ops::Scale>()), invalid_argument, "already");
}

TEST(Ops, SavedFieldsMakeAnEqualOp) {
  const Op original("scale", Fields().set("factor", 0.1));
  EXPECT_EQ(original.fields().value<float>("factor"), 0.1F);
  Pipeline pipeline = scaling({2});
  pipeline.steps[0].op =
      Op(original.name(), Fields::from_json(original.fields().to_json()), original.version());
  EXPECT_EQ(run_on(pipeline, {1, 3}), (Floats{0.1F, 3 * 0.1F}));
}

TEST(Ops, ConvertDescribesItsOutput) {
  const TensorDesc input = TensorDesc("x", {-1, 5, 7, 2}, DType::int8)
                               .with_layout("NHWC")
                               .with_quantization(Quantization::affine({1, 2}, {}, 3));
  const auto output = [&](const char* fields) {
    return Op("convert", Fields::from_json(fields)).describe_outputs({input}).at(0);
  };
  const TensorDesc planar = TensorDesc("", {-1, 2, 5, 7}, DType::int8).with_layout("NCHW");
  EXPECT_EQ(output(R"({"layout": "nchw"})"),
            planar.with_quantization(Quantization::affine({1, 2}, {}, 1)));
  EXPECT_EQ(
      output(
          R"({"layout": "NCHW", "format": "chw4", "dtype": "uint8", "scale": 0.5, "zero_point": 3})"),
      planar.with_dtype(DType::uint8)
          .with_format(Format::chw4)
          .with_quantization(Quantization::affine(0.5, 3)));

  EXPECT_REFUSED(output(R"({"layout": "NCDW"})"), invalid_argument, "letters");
  EXPECT_REFUSED(output(R"({"std": 2})"), invalid_argument, "op 'convert'", "'std'", "stddev");
  EXPECT_REFUSED(output(R"({"s\u001btd": 2})"), invalid_argument, "'s\\x1btd'");
  EXPECT_REFUSED(output(R"({"fix_point": 1.5})"), invalid_argument, "'fix_point'", "1.5");
  EXPECT_REFUSED(output(R"({"fix_point": 1, "scale": 2})"), invalid_argument, "not both");
  EXPECT_REFUSED(output(R"({"scale": [1, 2]})"), invalid_argument, "axis");
  EXPECT_REFUSED(output(R"({"zero_point": 1})"), invalid_argument, "need a scale");
  EXPECT_REFUSED(Op("convert", Fields().set("mean", Floats(3)))
                     .describe_outputs({input.with_shape({1, 5, 7, 2})}),
                 invalid_argument, "3 values", "2 channels");
}

TEST(Pipelines, BadWiringIsRefusedWithItsStep) {
  const auto create = [](std::vector<Pipeline::Step> steps, std::vector<std::string> outputs = {}) {
    const std::vector<TensorDesc> inputs{{"x", {1}, DType::float32}, {"n", {1}, DType::int32}};
    Runner::create({inputs, std::move(steps), std::move(outputs)}, Device::open("cpu"));
  };
  const Pipeline::Step good{scale(2), {"x"}, {"y"}};
  EXPECT_REFUSED(create({}), invalid_argument, "no step");
  EXPECT_REFUSED(create({good, {scale(2), {"q"}, {"z"}}}), invalid_argument, "step 2", "'q'",
                 "'x', 'n', 'y'");
  EXPECT_REFUSED(create({good, good}), invalid_argument, "step 2", "two tensors are named 'y'");
  EXPECT_REFUSED(create({{scale(2), {"n"}, {"y"}}}), invalid_argument, "step 1", "one float32");
  EXPECT_REFUSED(create({{scale(2), {"x"}, {"y", "z"}}}), invalid_argument, "gives 1 outputs");
  EXPECT_REFUSED(create({{Op("convert"), {"x"}}}), invalid_argument, "needs a name");
  EXPECT_REFUSED(create({good}, {"x"}), invalid_argument, "'x' is an input");
  EXPECT_REFUSED(create({{scale(2), {"x"}, {"y"}, 7}}), invalid_argument, "step 1", "tactic 7");
  EXPECT_REFUSED(create({{Op("positives"), {"x"}, {"y"}, 1}}), invalid_argument, "only tactic 0");
}

TEST(Pipelines, ASavedFileLoadsAsItWas) {
  Pipeline pipeline = scaling({2}, 0.3F);
  pipeline.steps[0].tactic = 1;
  pipeline.inputs.push_back(TensorDesc("a \"b\"\n", {}, DType::int8).with_attr("fix_point", -3));
  pipeline.inputs.push_back(TensorDesc("c", {-1, 2, 1, 1}, DType::uint4)
                                .with_layout("NCHW")
                                .with_format(Format::hwc8)
                                .with_quantization(Quantization::affine({0.1F, 3}, {1, 2}, 1)));
  const fs::path path = write_file("saved.json", "");
  pipeline.save(path);
  Pipeline loaded = Pipeline::load(path);
  EXPECT_EQ(loaded.inputs, pipeline.inputs);
  EXPECT_EQ(loaded.to_json(), pipeline.to_json());
  loaded.inputs.resize(1, loaded.inputs[0]);
  EXPECT_EQ(run_on(loaded, {1, 2}), (Floats{-0.3F, -0.6F}));

  pipeline.inputs[0] = pipeline.inputs[0].with_name("\xff");
  EXPECT_REFUSED(pipeline.save(path), invalid_argument, "UTF-8");
  EXPECT_EQ(Pipeline::load(path).inputs[0].get_name(), "x");
}

TEST(Pipelines, AFileAsWindowsSavesItNamesFilesBesideIt) {
  const float factor = 4;
  save(fs::path(testing::TempDir()) / "factor.npy",
       *TensorBuffer::wrap_host({"", {}, DType::float32}, &factor));
  const fs::path path =
      write_file("windows.json",
                 "\xef\xbb\xbf{\r\n\t\"inputs\": [{\"name\": \"x\", \"shape\": [1], \"dtype\": "
                 "\"Float32 \"}],\r\n"
                 R"("ops": [{"op": "scale", "version": 1, "inputs": ["x"], "outputs": ["y"],)"
                 R"("fields": {"factor": {"file": "factor.npy"}}}]})"
                 "\r\n");
  EXPECT_EQ(run_on(Pipeline::load(path), {2}), Floats{8});

  const Pipeline engine = Pipeline::from_json(
      R"({"ops": [{"op": "positives", "fields": {"model": {"path": "m.onnx"}}}]})", "/models");
  EXPECT_EQ(engine.steps[0].op.fields().text("model"), "/models/m.onnx");
}

TEST(Pipelines, ABadFileNamesItselfAndTheCause) {
  const std::pair<std::string, const char*> cases[] = {
      {"", "line 1"},
      {"[]", "must be an object"},
      {"{}", "needs the key \"ops\""},
      {"{\"ops\": [],\n}", "line 2"},
      {R"({"ops": [], "ops": []})", "'ops'"},
      {R"({"steps": []})", "'steps'"},
      {R"({"ops": {}})", "must be a list"},
      {R"({"version": "1", "ops": []})", "\"version\""},
      {R"({"ops": [{"op": 3}]})", "step 1: \"op\" must be a string"},
      {R"({"ops": [{"op": "convert", "inputs": "x"}]})", "\"inputs\" must be a list"},
      {R"({"ops": [{"op": "convert", "tactic": 4294967296}]})", "32-bit"},
      {R"({"ops": [], "inputs": [{"name": "x", "shape": [1]}]})",
       "input 1: field 'dtype' is missing"},
      {R"({"ops": [], "inputs": [{"name": "x", "shape": [1.5], "dtype": "int8"}]})", "'shape'"},
      {R"({"ops": [], "inputs": [{"name": null}]})", "input 1: \"name\" must be a string"},
      {R"({"ops": [], "inputs": [{"name": "x", "dtype": 1}]})", "\"dtype\" must be a string"},
      {R"({"ops": [{"op": "convert", "fields": {"dtype": null}}]})", "null; give a string"},
      {std::string(100'000, '['), "nesting"}};
  for (const auto& [text, cause] : cases) {
    EXPECT_REFUSED(Pipeline::load(write_file("bad.json", text)), invalid_argument, "bad.json",
                   cause);
  }
  EXPECT_REFUSED(Pipeline::from_json(R"({"version": 2, "graph": 1})"), unsupported, "version 2",
                 "upgrade");
  EXPECT_REFUSED(Pipeline::from_json(std::string(17 << 20, ' ')), invalid_argument, "limit");
  EXPECT_REFUSED(Pipeline::load("missing.json"), io, "missing.json", "No such file");
}

}  // namespace
}  // namespace tbuf
