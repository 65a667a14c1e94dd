// An op that demands an alignment gets it, by address, by offset or by pointer.
#include <tbuf/abi/op_adapter.h>

#include <cstring>
#include <numeric>

#include "tests/conformance/eager_backend.h"
#include "tests/support/refusal.h"
#include "tests/support/values.h"

namespace tbuf::conformance {
namespace {

/// Copies its input, of which alone it demands the field `alignment`.
struct AlignedCopy {
  static constexpr const char* name = "aligned_copy";
  static constexpr const char* version = "1";

  explicit AlignedCopy(const plugin::FieldReader& fields)
      : alignment(fields.value<std::int32_t>("alignment")) {}

  std::uint64_t argument_alignment(std::size_t index) const { return index == 0 ? alignment : 1; }
  void describe_outputs(plugin::Tensors inputs, const plugin::TensorList& outputs) const {
    outputs.add(*inputs[0]);
  }
  void enqueue(const plugin::Call& call) const {
    const auto position = [](const tbuf_location& at) {
      return at.address != 0 ? at.address : at.native + at.offset;
    };
    const std::uint64_t from = position(call.input(0).location(0));
    EXPECT_EQ(from % alignment, 0U);
    run_in_turn(call.stream(), [from, to = position(call.output(0).location(0)),
                                size = call.input(0).size()] {
      std::memcpy(reinterpret_cast<void*>(to), reinterpret_cast<const void*>(from), size);
    });
  }

  std::uint64_t alignment;
};

struct AlignedCopyOnEager : AlignedCopy {
  static constexpr const char* backend = "eager";
  using AlignedCopy::AlignedCopy;
};

/// Its parameter is the device's URI.
class Alignment : public testing::TestWithParam<const char*> {
 protected:
  static void SetUpTestSuite() {
    register_op(plugin::op_creator<AlignedCopy>());
    register_op(plugin::op_creator<AlignedCopyOnEager>());
  }

  std::unique_ptr<Runner> runner_for(std::int32_t alignment) const {
    const Op op("aligned_copy", Fields().set("alignment", alignment));
    return Runner::create({{row_}, {{op, {"x"}, {"y"}}}}, device_);
  }

  const TensorDesc row_{"x", {4}, DType::uint8};
  const Device device_ = open_eager(GetParam());
};

TEST_P(Alignment, OnlyAnArgumentThatMissesItsOwnIsStaged) {
  std::vector<std::uint8_t> values(256);
  std::iota(values.begin(), values.end(), 0);
  const auto whole = holding({"whole", {256}, DType::uint8}, values, device_);
  const auto output = whole->view(row_, 201);
  const auto runner = runner_for(64);

  runner->run({whole->view(row_, 64).get()}, {output.get()});
  EXPECT_EQ(values_of<std::uint8_t>(*output), (std::vector<std::uint8_t>{64, 65, 66, 67}));
  EXPECT_EQ(runner->statistics().bytes_staged, 0U);

  runner->run({whole->view(row_, 4).get()}, {output.get()});
  EXPECT_EQ(values_of<std::uint8_t>(*output), (std::vector<std::uint8_t>{4, 5, 6, 7}));
  const RunnerStatistics statistics = runner->statistics();
  EXPECT_EQ(statistics.bytes_staged, 4U);
  EXPECT_NE(statistics.tensors[0].remedy.find("not aligned as an op demands"), std::string::npos);
}

TEST_P(Alignment, OneThatNoAllocationIsSureToHaveIsRefused) {
  for (const std::int32_t alignment : {0, 48, 512}) {
    EXPECT_REFUSED(runner_for(alignment), invalid_argument, "'x'", "power of two up to 256");
  }
}

INSTANTIATE_TEST_SUITE_P(Devices, Alignment,
                         testing::Values("cpu", "sim", "eager", "eager?handles=1"));

}  // namespace
}  // namespace tbuf::conformance
