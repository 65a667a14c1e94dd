// The suite on a backend whose streams really run while the host goes on.
#include <gtest/gtest.h>

#include "tests/conformance/caught.h"
#include "tests/conformance/conforms.h"
#include "tests/conformance/eager_backend.h"

namespace tbuf::conformance {
namespace {

TEST(Asynchronous, ASoundBackendPassesWithAndWithoutHolds) {
  EXPECT_TRUE(conforms(open_eager("eager"), {"import"}));
  EXPECT_TRUE(conforms(open_eager("eager_v1:1?pool=4M"), {"import"}));
}

TEST(Asynchronous, ABackendWithStreamsIsCheckedWithItsOtherDevice) {
  const auto results = run(open_eager("eager"), {}, {"holds another device back"});
  ASSERT_EQ(results.size(), 1U);
  EXPECT_EQ(results[0].outcome, Outcome::passed) << results[0].detail;
}

struct AsynchronousFlaw {
  const char* backend;
  const char* name;
  const char* caught_by;
};

std::vector<AsynchronousFlaw> asynchronous_flaws() {
  constexpr const char* turns = "device: transfers wait their turn";
  std::vector<AsynchronousFlaw> all{
      {"eager", "region_read_jumps_queue", turns},
      {"eager", "region_write_reads_early", turns},
      {"eager", "region_copy_jumps_queue", turns},
      {"eager", "region_copy_ignores_source_pitch", "device: pitched copies"},
      {"eager", "hold_does_nothing", "device: a hold waits for the host"},
      {"eager", "copy_assumes_own_device", "device: copies between two devices"},
  };
  for (const char* backend : {"eager", "eager_v1"}) {
    all.insert(
        all.end(),
        {{backend, "streams_ignore_events", "device: an event holds a stream back"},
         {backend, "wait_assumes_own_device", "device: an event holds another device back"},
         {backend, "release_ignores_stream", "device: a release waits for its stream"},
         {backend, "write_reads_early", turns},
         {backend, "read_jumps_queue", turns},
         {backend, "copy_jumps_queue", turns},
         {backend, "fill_jumps_queue", "device: fills wait their turn"},
         {backend, "events_complete_early", "device: a callback comes when the work has ended"}});
  }
  return all;
}

class PlantedRace : public testing::TestWithParam<AsynchronousFlaw> {};

TEST_P(PlantedRace, AlwaysFailsItsCheck) {
  const std::string uri = std::string(GetParam().backend) + "?flaw=" + GetParam().name;
  EXPECT_TRUE(is_always_caught([&] { return open_eager(uri); }, GetParam().caught_by));
}

INSTANTIATE_TEST_SUITE_P(Asynchronous, PlantedRace, testing::ValuesIn(asynchronous_flaws()),
                         [](const auto& flaw) {
                           return std::string(flaw.param.backend) + "_" + flaw.param.name;
                         });

TEST(Asynchronous, AStreamWhoseBackendDeclinesHoldsIsKeptBusyInstead) {
  EXPECT_TRUE(
      is_always_caught([] { return open_eager("eager?declines_holds=1&flaw=write_reads_early"); },
                       "device: transfers wait their turn"));
}

TEST(Asynchronous, WorkThatOnlyAWaitSubmitsFailsEveryCheckOfCompletion) {
  for (const char* check : {"device: a callback comes when the work has ended",
                            "device: a descriptor is readable when the work has ended",
                            "device: wrapped memory comes back when its work has ended"}) {
    // Such work never ends by itself, so no patience would help.
    EXPECT_TRUE(is_always_caught([] { return open_eager("eager?flaw=query_never_submits"); }, check,
                                 {.patience = std::chrono::milliseconds(1)}));
  }
}

}  // namespace
}  // namespace tbuf::conformance
