// Files to and from each device. tests/core/io has the malformed ones, and tests/tools holds the
// formats to NumPy and safetensors.
#include <numeric>
#include <random>

#include "tests/everyday/suite.h"

namespace tbuf::everyday {
namespace {

using namespace std::string_literals;

EVERYDAY_SUITE(Files);

bool holds(const std::string& extension, DType dtype) {
  if (extension == ".bin" || extension == ".pb") return true;
  if (bit_width(dtype) == 4) return false;
  if (extension == ".safetensors") return true;
  if (dtype == DType::bfloat16 || (is_floating_point(dtype) && bit_width(dtype) == 8)) return false;
  return extension != ".tensor" || (dtype != DType::boolean && dtype != DType::float64);
}

TEST_P(Files, KeepEveryBitOfEveryDtypeThatTheyHold) {
  std::mt19937 random(1);
  for (const std::string extension : {".npy", ".npz", ".safetensors", ".pb", ".tensor", ".bin"}) {
    const std::filesystem::path path = folder / ("t" + extension);
    for (const DType dtype : all_dtypes()) {
      for (const Shape& shape : {Shape{}, Shape{0, 4}, Shape{3, 5}}) {
        SCOPED_TRACE(extension + " " + to_string(dtype) + " of rank " +
                     std::to_string(shape.size()));
        const auto saved = TensorBuffer::create({"t", shape, dtype}, device);
        std::vector<std::uint8_t> bytes(saved->get_tensor()->get_data_size());
        for (std::uint8_t& byte : bytes) byte = dtype == DType::boolean ? random() % 2 : random();
        if (bit_width(dtype) == 4 && !bytes.empty()) bytes.back() &= 15;
        store(*saved, bytes);
        if (!holds(extension, dtype)) {
          EXPECT_REFUSED(save(path, *saved), unsupported,
                         extension + " cannot hold " + to_string(dtype));
          continue;
        }
        save(path, *saved);
        const auto loaded =
            load(path, device,
                 extension == ".bin" ? LoadOptions{.dtype = dtype, .shape = shape} : LoadOptions{});
        EXPECT_EQ(loaded->get_tensor()->to_string(), saved->get_tensor()->to_string());
        EXPECT_EQ(contents<std::uint8_t>(*loaded), bytes);
      }
    }
  }
}

TEST_P(Files, NvidiasFormatIsByteForByte) {
  const std::vector<float> values{1, 2};
  Tensor::from_data(values.data(), {2}, DType::float32, device).save(folder / "t.tensor");
  EXPECT_EQ(read_file(folder / "t.tensor"),
            "\x01\x11\xff\x33\1\0\0\0\3\0\0\0\2\0\0\0\0\0\x80\x3f\0\0\0\x40"s);
  char code = 0;
  for (const char* name : {"int32", "float16", "float32", "int64", "uint64", "uint32", "int8",
                           "uint8", "uint16", "int16"}) {
    Tensor({0}, parse_dtype(name), device).save(folder / "t.tensor");
    EXPECT_EQ(read_file(folder / "t.tensor")[8], ++code) << name;
  }
}

TEST_P(Files, RawOnesInferOneSize) {
  const std::filesystem::path path = folder / "points.pcd";
  write_file(path, "\1\0\2\0\3\0\4\0\5\0\6\0"s);
  const Tensor points = Tensor::loadbinary(path, {-1, 3}, DType::int16, device);
  EXPECT_THAT(points.shape(), ElementsAre(2, 3));
  EXPECT_THAT(contents<std::int16_t>(points), ElementsAre(1, 2, 3, 4, 5, 6));
  EXPECT_THAT(Tensor::loadbinary(path, {3, -1}, DType::int4, device).shape(), ElementsAre(3, 8));
  EXPECT_REFUSED(Tensor::loadbinary(path, {-1, 4}, DType::int16, device), io, "12 bytes",
                 "multiple of 8");
  EXPECT_REFUSED(Tensor::loadbinary(path, {5}, DType::int16, device), io, "10 bytes", "12 bytes");
  EXPECT_REFUSED(Tensor::loadbinary(path, {-1, -1}, DType::int16, device), invalid_argument,
                 "only one");
  EXPECT_REFUSED(Tensor::loadbinary(path, {-1, 0}, DType::int16, device), invalid_argument,
                 "may be 0");
}

TEST_P(Files, LargeOnesStreamInEitherOrder) {
  // Over one chunk, with sizes that no tile divides.
  constexpr std::int32_t rows = 1031;
  constexpr std::int32_t columns = 1049;
  Tensor tensor({rows, columns}, DType::int32, device);
  tensor.arange();
  tensor.save(folder / "t.npy");
  const std::vector<std::int32_t> values = contents<std::int32_t>(tensor);
  EXPECT_TRUE(contents<std::int32_t>(*load(folder / "t.npy", device)) == values);

  std::string bytes = read_file(folder / "t.npy");
  write_file(folder / "t.npy", bytes.replace(bytes.find("False"), 5, "True "));
  std::vector<std::int32_t> expected(values.size());
  for (std::int32_t i = 0; i < rows * columns; ++i) expected[i] = i % columns * rows + i / columns;
  EXPECT_TRUE(contents<std::int32_t>(*load(folder / "t.npy", device)) == expected);
}

TEST_P(Files, AreWrittenAndReadInAnyPieces) {
  const TensorDesc desc("t", {3, 4, 5}, DType::int16);
  std::vector<std::int16_t> values(60);
  std::iota(values.begin(), values.end(), 0);
  std::mt19937 random(1);
  const auto piece_from = [&](std::size_t first) {
    const auto count = static_cast<std::int64_t>(1 + random() % (values.size() - first));
    return TensorBuffer::create(desc.with_shape({count}), device);
  };
  const auto expect_pieces = [&](const TensorFile& file, const std::vector<std::int16_t>& all) {
    for (std::size_t first = all.size(); first-- > 0;) {
      const auto piece = piece_from(first);
      file.read("t", *piece, first);
      EXPECT_THAT(contents<std::int16_t>(*piece),
                  testing::ElementsAreArray(&all[first], piece->get_tensor()->get_element_num()));
    }
  };
  for (const std::string name : {"t.npy", "t.npz", "t.safetensors", "t.pb"}) {
    TensorFileWriter writer(folder / name);
    writer.set_compressed(name == "t.npz");
    writer.add(desc, [&](std::size_t first) {
      auto piece = piece_from(first);
      piece->copy_from_host(0, &values[first], piece->get_tensor()->get_data_size(), 0);
      return piece;
    });
    writer.commit();
    expect_pieces(TensorFile(folder / name), values);
  }

  std::string bytes = read_file(folder / "t.npy");
  write_file(folder / "t.npy", bytes.replace(bytes.find("False"), 5, "True "));
  for (int i = 0; i < 60; ++i)
    values[i] = static_cast<std::int16_t>(i / 20 + i / 5 % 4 * 3 + i % 5 * 12);
  const TensorFile file(folder / "t.npy");
  expect_pieces(file, values);
  EXPECT_REFUSED(file.read("t", *TensorBuffer::create(desc, device), 1), out_of_range, "too few");
  EXPECT_REFUSED(file.read("t", *TensorBuffer::create(desc.with_dtype(DType::uint16), device)),
                 invalid_argument, "same dtype");
}

TEST_P(Files, HoldPlainElementsHoweverTheyLay) {
  const TensorDesc plain("t", {2, 3, 1, 2}, DType::int16);
  const auto first = TensorBuffer::create(plain.with_shape({1, 3, 1, 2}), device);
  const auto second = TensorBuffer::create(plain.with_shape({1, 3, 1, 2}), device);
  std::vector<Tensor> tensors;
  tensors.emplace_back(TensorBuffer::from_items(std::vector{first.get(), second.get()}));
  tensors.emplace_back(TensorBuffer::create(plain.with_format(Format::chw4), device));
  tensors.emplace_back(TensorBuffer::create(plain.with_strides({32, 8, 4, 2}), device));
  std::vector<std::int16_t> expected(12);
  std::iota(expected.begin(), expected.end(), 0);
  for (Tensor& tensor : tensors) {
    tensor.arange();
    tensor.save(folder / "t.npy");
    EXPECT_EQ(contents<std::int16_t>(*load(folder / "t.npy", cpu)), expected)
        << tensor.buffer()->to_string();
  }
}

TEST_P(Files, SeveralTensorsShareASafetensorsFile) {
  const auto bias = TensorBuffer::create({"bias", {3}, DType::int8}, device);
  const auto weight = TensorBuffer::create({"weight", {1}, DType::float64}, device);
  store<std::int8_t>(*bias, {1, 2, 3});
  store<double>(*weight, {0.5});
  const std::filesystem::path path = folder / "model.safetensors";
  save({{path, bias.get()}, {folder / "." / "model.safetensors", weight.get()}});
  EXPECT_THAT(TensorFile(path).names(), ElementsAre("weight", "bias"));
  EXPECT_THAT(contents<std::int8_t>(Tensor::load(path, device, "bias")), ElementsAre(1, 2, 3));
  EXPECT_REFUSED(load(path, device), invalid_argument, "2 tensors", "'weight', 'bias'");
  EXPECT_REFUSED(load(path, device, {.tensor = "b"}), invalid_argument, "'b'", "'weight', 'bias'");
  EXPECT_REFUSED(save({{path, bias.get()}, {path, bias.get()}}), invalid_argument, "'bias'",
                 "taken");
}

}  // namespace
}  // namespace tbuf::everyday
