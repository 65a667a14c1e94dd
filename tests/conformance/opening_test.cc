// How often a backend is opened, which of its devices "auto" takes, and adopted devices.
#include "tests/conformance/bracket_backend.h"
#include "tests/support/refusal.h"
#include "tests/support/values.h"

namespace tbuf::conformance {
namespace {

class Opening : public testing::Test {
 protected:
  void TearDown() override {
    EXPECT_EQ(books_.closes, books_.opens);
    books_ = {};
  }

  const TensorDesc desc_{"x", {2}, DType::float32};
  Bracket::Books& books_ = Bracket::start();
};

TEST_F(Opening, UrisThatDifferInTheirPoolShareOneOpenUntilTheLastIsGone) {
  std::optional plain = Device::open("bracket");
  std::optional pooled = Device::open("bracket?pool=64M");
  EXPECT_EQ(books_.opens, 1);
  EXPECT_EQ(pooled->uri(), "bracket:0?pool=64M");
  for (int round = 0; round < 2; ++round) {
    for (const Device& device : {*plain, *pooled}) TensorBuffer::create(desc_, device);
  }
  EXPECT_EQ(plain->statistics().allocations, 2U);
  EXPECT_EQ(pooled->statistics().allocations, 1U);
  plain.reset();
  EXPECT_EQ(books_.closes, 0);
  pooled.reset();
  EXPECT_EQ(books_.closes, 1);
}

TEST_F(Opening, AnOptionOfTheBackendsOpensItAgain) {
  const std::array devices{Device::open("bracket"), Device::open("bracket?granule=64")};
  EXPECT_EQ(books_.opens, 2);
}

TEST_F(Opening, ABadPoolIsRefusedBeforeTheBackendIsAsked) {
  EXPECT_REFUSED(Device::open("bracket?pool=much"), invalid_argument, "pool", "much");
  EXPECT_EQ(books_.opens, 0);
}

TEST_F(Opening, AJobUsesTheOtherPoolsBuffersInPlace) {
  const auto runner =
      Runner::create({{desc_}, {{Op("convert", Fields().set("dtype", "int32")), {"x"}, {"y"}}}},
                     Device::open("bracket"));
  const Device pooled = Device::open("bracket?pool=64M");
  const auto x = holding<float>(desc_, {1, 2}, pooled);
  const auto y = TensorBuffer::create(desc_.with_dtype(DType::int32), pooled);
  runner->run({x.get()}, {y.get()});
  EXPECT_EQ(values_of<std::int32_t>(*y), (std::vector{1, 2}));
  EXPECT_EQ(runner->statistics().bytes_staged, 0U);
}

TEST_F(Opening, AutoTakesTheLowestRankThatOpensAndNeverANegativeOne) {
  books_.ranks = {{"0", -1}, {"1", 20}, {"2", 10}};
  EXPECT_EQ(Device::open("auto").uri(), "bracket:2");
  books_.broken = "2";
  EXPECT_EQ(Device::open("auto").uri(), "bracket:1");
  books_.ranks.erase("1");
  EXPECT_EQ(Device::open("auto").uri(), "cpu");
  EXPECT_EQ(Device::open("bracket:0").uri(), "bracket:0");
}

TEST_F(Opening, AnAdoptedDeviceIsApartFromTheBackendsOwnAndOpensByItsUri) {
  const Device own = Device::open("bracket");
  const Device adopted = Device::adopt("bracket?granule=64", 7);
  EXPECT_EQ(adopted.uri(), "bracket:adopted7?granule=64");
  EXPECT_EQ(adopted.native_handle(), 7U);
  EXPECT_EQ(adopted.sync_granularity(), 64U);
  EXPECT_EQ(Device::open(adopted.uri()), adopted);
  EXPECT_EQ(Device::open("bracket"), own);
  EXPECT_EQ(books_.opens, 2);
}

TEST_F(Opening, AdoptingOneHandleTwiceGivesOneDevice) {
  const Device first = Device::adopt("bracket", 7);
  EXPECT_EQ(Device::adopt("bracket", 7), first);
  EXPECT_NE(Device::adopt("bracket", 8), first);
  EXPECT_EQ(books_.opens - books_.closes, 1);
}

TEST_F(Opening, AdoptingNeedsABackendThatAdopts) {
  EXPECT_REFUSED(Device::adopt("sim", 7), unsupported, "sim cannot adopt a device");
  EXPECT_REFUSED(Device::adopt("auto", 7), invalid_argument, "name its backend");
}

}  // namespace
}  // namespace tbuf::conformance
