#include <gmock/gmock.h>

#include "tests/conformance/caught.h"
#include "tests/conformance/conforms.h"
#include "tests/conformance/planted_backend.h"

namespace tbuf::conformance {
namespace {

using testing::HasSubstr;

Device open_planted(const std::string& flaw) {
  [[maybe_unused]] static const bool registered = (register_backend(planted_backend()), true);
  return Device::open(flaw.empty() ? "planted" : "planted:" + flaw);
}

TEST(Conformance, CpuPasses) { EXPECT_TRUE(conforms(Device::open("cpu"), {"import"})); }

TEST(Conformance, SimPasses) {
  EXPECT_TRUE(conforms(Device::open("sim?memory=8M"), {"import"}));
  EXPECT_TRUE(conforms(Device::open("sim:1?latency=0&pool=4M"), {"import"}));
}

TEST(Conformance, ANamedPeerIsCheckedWithTheDevice) {
  const auto results = run(Device::open("sim:0"), {}, {"device", Device::open("sim:1")});
  for (const char* name :
       {"device: an event holds another device back", "shared: copies between two devices"}) {
    const auto result = std::ranges::find(results, name, &Result::name);
    ASSERT_NE(result, results.end()) << name;
    EXPECT_EQ(result->outcome, Outcome::passed) << result->detail;
  }
}

TEST(Conformance, TheExampleBackendPasses) {
  EXPECT_TRUE(conforms(Device::open("toy"), {"import"}));
}

TEST(Conformance, ThePlantedBackendPassesWithoutAFlaw) {
  EXPECT_TRUE(conforms(open_planted(""), {"dma-buf", "memfd"}));
}

TEST(Conformance, ASkipHasAReasonAndIsNoPass) {
  std::size_t reported = 0;
  const std::vector<Result> results = run(Device::open("cpu"), [&](const Result&) { ++reported; });
  EXPECT_EQ(reported, results.size());
  for (const Result& result : results) {
    EXPECT_EQ(result.detail.empty(), result.outcome == Outcome::passed) << result.name;
  }
  EXPECT_THAT(conforms(Device::open("cpu")).message(), HasSubstr("skipped shared: export"));
}

struct Flaw {
  const char* name;
  const char* caught_by;
};

class PlantedFlaw : public testing::TestWithParam<Flaw> {};

TEST_P(PlantedFlaw, FailsTheCheckThatIsThereForIt) {
  EXPECT_TRUE(is_always_caught([] { return open_planted(GetParam().name); }, GetParam().caught_by));
}

constexpr Flaw flaws[] = {
    {"no_flush", "shared: sync_for_write"},
    {"no_fetch", "shared: sync_for_read"},
    {"sync_ignores_offset", "shared: sync_for_write"},
    {"sync_drops_last_line", "shared: sync_for_read"},
    {"sync_is_whole", "shared: syncs keep to their granules"},
    {"dirty_allocation", "shared: allocation leaves no dirty line"},
    {"read_ignores_offset", "device: host copies"},
    {"write_ignores_offset", "device: host copies"},
    {"all_ignore_offset", "device: host copies"},
    {"write_overruns", "device: a write spares its neighbours"},
    {"copy_ignores_offset", "device: copies between buffers"},
    {"fill_takes_whole_words", "device: fills"},
    {"region_sync_is_one_row", "shared: pitched syncs"},
    {"region_sync_covers_gaps", "shared: pitched syncs keep to their granules"},
    {"region_write_ignores_host_pitch", "device: pitched copies"},
    {"convert_does_nothing", "device: conversions give the host's bits"},
    {"wrong_address", "shared: data_phy reaches the bytes"},
    {"constant_address", "device: device addresses"},
    {"misaligned", "shared: location and pointer"},
    {"overlapping_memory", "device: allocations are separate"},
    {"leak", "shared: freed memory comes back"},
    {"copy_jumps_queue", "device: a stream keeps its order"},
    {"streams_ignore_events", "device: an event orders two streams"},
    {"import_copies", "shared: import of a host pointer"},
    {"import_ignores_offset", "device: export and import of a native handle"},
};

INSTANTIATE_TEST_SUITE_P(Conformance, PlantedFlaw, testing::ValuesIn(flaws),
                         [](const auto& flaw) { return flaw.param.name; });

}  // namespace
}  // namespace tbuf::conformance
