// slice, reshape, transpose and fill, by example.
#include <cmath>
#include <limits>

#include "tests/everyday/suite.h"

namespace tbuf::everyday {
namespace {

EVERYDAY_SUITE(Views);

Tensor counting(const TensorDesc& desc, const Device& device) {
  Tensor tensor(TensorBuffer::create(desc, device));
  tensor.arange();
  return tensor;
}

const TensorDesc& desc_of(const Tensor& tensor) { return *tensor.buffer()->get_tensor(); }

/// The real values in row-major order, whatever the format.
std::vector<float> reals(const Tensor& tensor) {
  const auto dense =
      TensorBuffer::create({"reals", tensor.shape(), DType::float32}, Device::open("cpu"));
  TensorBuffer::copy_tensor_buffer(tensor.buffer().get(), dense.get());
  return contents<float>(*dense);
}

TEST_P(Views, SlicesCountAsNumPyDoes) {
  const Tensor grid = counting({"grid", {2, 5}, DType::int32}, device);
  const std::uint64_t allocations = device.statistics().allocations;
  const Tensor odd = grid.slice(-1, 1, INT64_MAX, 2);
  EXPECT_EQ(device.statistics().allocations, allocations);
  EXPECT_THAT(reals(odd), ElementsAre(1, 3, 6, 8));
  EXPECT_THAT(reals(grid.slice(1, -2, 5).slice(0, INT64_MIN, -1)), ElementsAre(3, 4));
  EXPECT_THAT(reals(grid.slice(1, 2, 5, INT64_MAX)), ElementsAre(2, 7));
  EXPECT_EQ(grid.slice(1, 4, 2).shape(), (Shape{2, 0}));
  EXPECT_EQ(grid.slice(0, 2, 2).transpose().reshape({-1, 3}).shape(), (Shape{0, 3}));
  EXPECT_REFUSED(grid.slice(2, 0, 1), out_of_range, "axis 2", "'grid'");
  EXPECT_REFUSED(grid.slice(0, 1, 0, -1), invalid_argument, "step -1");
  EXPECT_REFUSED(grid.slice(0, 0, 1, 0), invalid_argument, "step 0");
  EXPECT_REFUSED(Tensor().slice(0, 0, 1), invalid_argument, "holds nothing");
}

TEST_P(Views, ShapesAndAxesThatMakeNoSenseAreRefused) {
  const Tensor grid = counting({"grid", {2, 3}, DType::int32}, device);
  EXPECT_REFUSED(grid.reshape({4, -1}), invalid_argument, "[4, -1]", "no multiple of 4");
  EXPECT_REFUSED(grid.reshape({-1, -1}), invalid_argument, "only one");
  EXPECT_REFUSED(grid.reshape({7}), invalid_argument, "6 elements");
  EXPECT_REFUSED(grid.reshape({-2, -3}), invalid_argument, "negative");
  EXPECT_REFUSED(grid.reshape({INT64_MAX, INT64_MAX, 6}), invalid_argument, "too large");
  EXPECT_REFUSED(grid.slice(0, 0, 0).reshape({0, -1}), invalid_argument, "undecided");
  EXPECT_REFUSED(grid.transpose().reshape({6}), invalid_argument, "without a copy", "dense");
  EXPECT_REFUSED(grid.transpose({0, -2}), invalid_argument, "once");
  EXPECT_REFUSED(grid.transpose({0}), invalid_argument, "2 axes");
  EXPECT_REFUSED(grid.transpose({0, 2}), out_of_range, "axis 2");
  EXPECT_THAT(reals(grid.slice(0, 1, 2).slice(1, 2, 3).reshape({}).transpose()), ElementsAre(5));
}

TEST_P(Views, LayoutsAndScalesGoWithTheirAxes) {
  const TensorDesc desc =
      TensorDesc("x", {1, 4, 2}, DType::int8)
          .with_layout("NCW")
          .with_quantization(Quantization::affine({1, 2, 3, 4}, {0, 1, 2, 3}, 1));
  const Tensor x = counting(desc, device);
  EXPECT_EQ(desc_of(x.slice(1, 1, 4, 2).transpose({0, 2, 1})),
            TensorDesc("x", {1, 2, 2}, DType::int8)
                .with_layout("NWC")
                .with_strides({8, 1, 4})
                .with_quantization(Quantization::affine({2, 4}, {1, 3}, 2)));
  EXPECT_EQ(desc_of(x.reshape({1, -1, 2})), desc);
  EXPECT_EQ(desc_of(x.reshape({4, 2})).get_layout(), "");
  EXPECT_EQ(desc_of(x.reshape({4, 2})).get_quantization().axis(), 0);
  EXPECT_THAT(desc_of(x.reshape({8})).get_quantization().scales(),
              ElementsAre(1, 1, 2, 2, 3, 3, 4, 4));
  EXPECT_REFUSED(x.reshape({2, 4}), invalid_argument, "scales", "dequantise");
}

TEST_P(Views, ItemsThatLieApartStayTheItems) {
  const Tensor all = counting({"all", {3, 2, 2}, DType::int16}, device);
  const std::array items{all.buffer()->item(2), all.buffer()->item(0), all.buffer()->item(1)};
  const Tensor apart(
      TensorBuffer::from_items(std::array{items[0].get(), items[1].get(), items[2].get()}));
  EXPECT_THAT(reals(apart.slice(0, 0, 3, 2).reshape({2, 4}).slice(1, 1, 3)),
              ElementsAre(9, 10, 5, 6));
  const Tensor columns = apart.transpose({0, 2, 1}).slice(1, 1, 2);
  EXPECT_THAT(reals(Tensor(*columns.buffer())), ElementsAre(9, 11, 1, 3, 5, 7));
  EXPECT_REFUSED(apart.reshape({-1}), invalid_argument, "lie apart", "one allocation");
  EXPECT_REFUSED(apart.transpose(), invalid_argument, "lie apart");
}

TEST_P(Views, FourBitSlicesKeepTheOtherHalfOfTheirLastByte) {
  const Tensor nibbles = counting({"nibbles", {7}, DType::uint4}, device);
  EXPECT_REFUSED(nibbles.slice(0, 1, 3), invalid_argument, "begin inside a byte");
  nibbles.slice(0, 0, 3).fill(6);
  EXPECT_THAT(reals(nibbles), ElementsAre(6, 6, 6, 3, 4, 5, 6));
  nibbles.slice(0, 0, 3).arange();
  nibbles.slice(0, 4, 7).fill(9);
  nibbles.slice(0, 0, 3, 2).fill(15);
  EXPECT_THAT(reals(nibbles), ElementsAre(15, 1, 15, 3, 9, 9, 9));
  const Tensor columns = counting({"grid", {4, 3}, DType::uint4}, device).transpose();
  columns.slice(1, 0, 3).memset(0xff);
  EXPECT_THAT(reals(columns), ElementsAre(15, 15, 15, 9, 15, 15, 15, 10, 15, 15, 15, 11));
}

TEST_P(Views, VectorisedFormatsGiveWhatStridesOrWholeVectorsReach) {
  const TensorDesc desc("x", {2, 6, 1, 2}, DType::int8);
  const Tensor chw = counting(desc.with_format(Format::chw4), device);
  EXPECT_EQ(desc_of(chw.slice(1, 4, 6)).get_format(), Format::chw4);
  EXPECT_THAT(reals(chw.slice(1, 4, 6)), ElementsAre(8, 9, 10, 11, 20, 21, 22, 23));
  EXPECT_THAT(reals(chw.slice(1, 1, 2).transpose()), ElementsAre(2, 14, 3, 15));
  EXPECT_REFUSED(chw.slice(1, 3, 5), invalid_argument, "several vectors", "linear");
  EXPECT_REFUSED(chw.slice(3, 0, 1), invalid_argument, "several vectors");
  EXPECT_REFUSED(chw.reshape({-1}), invalid_argument, "several vectors");
  const Tensor hwc = counting(desc.with_format(Format::hwc8), device);
  EXPECT_THAT(reals(hwc.slice(1, 3, 5).slice(3, 1, 2)), ElementsAre(7, 9, 19, 21));
}

TEST_P(Views, AViewOfReadOnlyMemoryIsReadOnly) {
  const std::array<std::uint8_t, 2> bytes{0x21, 0x43};
  Tensor first_three =
      Tensor(TensorBuffer::wrap_host({"c", {4}, DType::uint4}, bytes.data())).slice(0, 0, 3);
  EXPECT_THAT(reals(first_three), ElementsAre(1, 2, 3));
  EXPECT_REFUSED(first_three.fill(0), invalid_argument, "read-only");
}

TEST_P(Views, ASliceSyncsItsOwnElements) {
  const auto frame = TensorBuffer::create({"frame", {4, 1024}, DType::float32}, device);
  frame->fill(0);
  const auto row = frame->slice(0, 2, 3);
  std::fill_n(reinterpret_cast<float*>(row->data().first), 1024, 7);
  row->sync_for_write();
  const auto seen =
      TensorBuffer::wrap_device(*row->get_tensor(), frame->device_address({2, 0}).first, device);
  EXPECT_THAT(contents<float>(*seen), Each(7));
}

TEST_P(Views, FillKeepsEveryBitOfItsValue) {
  const auto filled = [&]<class T>(T, auto value) {
    Tensor tensor({100}, dtype_of<T>(), device);
    tensor.fill(value);
    return contents<T>(tensor);
  };
  EXPECT_THAT(filled(std::int64_t{}, INT64_MAX - 1), Each(INT64_MAX - 1));
  EXPECT_THAT(filled(std::uint64_t{}, UINT64_MAX - 1), Each(UINT64_MAX - 1));
  EXPECT_THAT(filled(double{}, 0.1L), Each(0.1));
  EXPECT_THAT(filled(std::int8_t{}, 1000), Each(127));
  EXPECT_THAT(filled(float{}, true), Each(1));
  EXPECT_THAT(filled(float{}, FloatBits<DType::float16>{0x3E00}), Each(1.5));
  EXPECT_TRUE(std::signbit(filled(float{}, -0.0)[99]));
  EXPECT_TRUE(std::isnan(filled(float{}, NAN)[99]));
}

TEST_P(Views, FillGivesTheBytesThatACopyWould) {
  const Stream stream(device);
  for (const DType dtype : all_dtypes()) {
    const TensorDesc plain("x", {1, 3, 5, 15}, dtype);
    std::vector descs{plain, plain.with_format(Format::chw4), plain.with_shape({}),
                      plain.with_shape({2, 64})};
    if (is_integer(dtype)) {
      descs.push_back(plain.with_quantization(Quantization::fix_point(1)));
      descs.push_back(plain.with_quantization(Quantization::affine({0.5, 1, 2}, {1, 2, 3}, 1)));
    }
    for (const TensorDesc& desc : descs) {
      for (const double value : {0.0, -2.75}) {
        const auto [filled, copied] =
            std::array{TensorBuffer::create(desc, device), TensorBuffer::create(desc, cpu)};
        filled->fill_bytes(0xFF);
        filled->fill(value, value == 0 ? std::nullopt : std::optional(stream));
        const std::vector values(desc.get_element_num(), value);
        TensorBuffer::copy_tensor_buffer(
            TensorBuffer::wrap_host({"values", desc.get_shape(), DType::float64}, values.data())
                .get(),
            copied.get());
        ASSERT_EQ(contents<std::uint8_t>(*filled), contents<std::uint8_t>(*copied))
            << desc.to_string();
      }
    }
  }
}

}  // namespace
}  // namespace tbuf::everyday
