// Ops that declare that they follow their arguments' strides.
#include <gtest/gtest.h>
#include <tbuf/abi/op_adapter.h>
#include <tbuf/tbuf.h>

#include <array>
#include <numeric>

#include "tests/support/values.h"

namespace tbuf {
namespace {

using Int32s = std::vector<std::int32_t>;

/// Negates an int32 tensor of rank 3.
struct NegateStrided {
  static constexpr const char* name = "negate_strided";
  static constexpr const char* version = "1";
  static constexpr std::uint32_t flags = TBUF_OP_STRIDED;

  explicit NegateStrided(const plugin::FieldReader&) {}

  void describe_outputs(plugin::Tensors inputs, const plugin::TensorList& outputs) const {
    outputs.add(*inputs[0]);
  }

  void enqueue(const plugin::Call& call) const {
    const plugin::Argument from = call.input(0);
    const plugin::Argument to = call.output(0);
    for (std::size_t item = 0; item < from.batch(); ++item) {
      for (std::int64_t y = 0; y < from.tensor().shape[1]; ++y) {
        for (std::int64_t x = 0; x < from.tensor().shape[2]; ++x) {
          to.item<std::int32_t>(item)[y * to.stride(1) + x * to.stride(2)] =
              -from.item<std::int32_t>(item)[y * from.stride(1) + x * from.stride(2)];
        }
      }
    }
  }
};

/// Its output says whether its input came dense.
struct ReportDense {
  static constexpr const char* name = "report_dense";
  static constexpr const char* version = "1";
  static constexpr std::uint32_t flags = TBUF_OP_STRIDED;

  explicit ReportDense(const plugin::FieldReader&) {}

  void describe_outputs(plugin::Tensors, const plugin::TensorList& outputs) const {
    outputs.add(plugin::make_tensor(TBUF_INT32, {1}));
  }
  void enqueue(const plugin::Call& call) const {
    *call.output(0).item<std::int32_t>(0) = call.input(0).is_dense() ? 1 : 0;
  }
};

const bool strided_ops_registered = (register_op(plugin::op_creator<NegateStrided>()),
                                     register_op(plugin::op_creator<ReportDense>()), true);

class StridedOps : public testing::TestWithParam<const char*> {
 protected:
  std::unique_ptr<TensorBuffer> counting(std::vector<std::int64_t> shape) const {
    const TensorDesc desc("grid", std::move(shape), DType::int32);
    Int32s values(desc.get_element_num());
    std::iota(values.begin(), values.end(), 1);
    return holding(desc, values, device_);
  }

  /// Runs the op, which must stage nothing.
  void negate(TensorBuffer& from, TensorBuffer& to) const {
    Int32s expected = values_of<std::int32_t>(from);
    for (std::int32_t& value : expected) value = -value;
    const auto runner = Runner::create(
        {{{"x", {-1, -1, -1}, DType::int32}}, {{Op("negate_strided"), {"x"}, {"y"}}}}, device_);
    runner->wait(runner->execute_async({&from}, {&to}).first);
    EXPECT_EQ(values_of<std::int32_t>(to), expected);
    EXPECT_EQ(runner->statistics().bytes_staged, 0);
  }

  const Device device_ = Device::open(GetParam());
};

INSTANTIATE_TEST_SUITE_P(, StridedOps, testing::Values("cpu", "sim"));

TEST_P(StridedOps, PitchedBuffersArePassedInPlaceAndKeepTheirGaps) {
  // Short rows are synced together with their gaps, and long ones without.
  for (const std::int64_t width : {2, 40}) {
    const auto target = counting({2, 3, width + 5});
    const auto gaps = target->slice(2, width, width + 5);
    const Int32s before = values_of<std::int32_t>(*gaps);
    negate(*counting({2, 3, width + 9})->slice(2, 4, width + 4), *target->slice(2, 0, width));
    EXPECT_EQ(values_of<std::int32_t>(*gaps), before);
  }
}

TEST_P(StridedOps, AnyOrderOfAxesAndItemsWillDo) {
  const auto to = counting({2, 3, 4});
  negate(*counting({2, 3, 4}), *to);
  negate(*counting({4, 3, 2})->transpose(), *to);
  negate(*counting({4})->view(to->get_tensor()->with_strides({0, 0, 1})), *to);
  const std::array items{counting({1, 3, 6})->slice(2, 0, 4), counting({1, 3, 6})->slice(2, 2, 6)};
  negate(*TensorBuffer::from_items(std::array{items[0].get(), items[1].get()}), *to);
}

TEST_P(StridedOps, FourBitElementsStillComeDense) {
  for (const DType dtype : {DType::int8, DType::int4}) {
    const auto whole = TensorBuffer::create({"grid", {2, 8}, dtype}, device_);
    whole->fill_bytes(0);
    const auto runner =
        Runner::create({{{"x", {2, 4}, dtype}}, {{Op("report_dense"), {"x"}, {"y"}}}}, device_);
    runner->run({whole->slice(1, 0, 4).get()}, runner->get_outputs());
    EXPECT_EQ(values_of<std::int32_t>(*runner->get_outputs()[0])[0], dtype == DType::int4);
  }
}

TEST(StridedOp, AnArgumentFromRelease1IsDense) {
  const tbuf_tensor tensor = plugin::make_tensor(TBUF_INT32, {2, 3, 4});
  const tbuf_location start{1000};
  const std::array<std::int64_t, 3> beyond_its_end{99, 99, 99};
  const tbuf_argument old{
      offsetof(tbuf_argument, strides), &tensor, 1, &start, 48, 96, beyond_its_end.data(), 99};
  const plugin::Argument argument(old);
  EXPECT_EQ(argument.stride(1), 4);
  EXPECT_EQ(argument.location(1).address, 1048);
}

}  // namespace
}  // namespace tbuf
