// Regions, and the tracker that finds them, against sets of bytes.
#include "core/memory/region.h"

#include <gtest/gtest.h>

#include <deque>
#include <random>
#include <set>

#include "core/stream/dependency_tracker.h"

namespace tbuf::detail {
namespace {

Extent rows(std::uint64_t begin, std::uint64_t run, std::uint64_t count, std::uint64_t pitch) {
  const tbuf_region region{sizeof region, run, 1, {count}, {pitch}};
  return {begin, enclosing_size(region), std::make_shared<tbuf_region>(region)};
}

Extent any_extent(std::mt19937& random) {
  tbuf_region region{sizeof region, 1 + random() % 6, static_cast<std::uint32_t>(random() % 4)};
  for (std::uint32_t axis = region.rank; axis-- > 0;) {
    region.counts[axis] = 1 + random() % 6;
    region.strides[axis] = enclosing_size(region, axis + 1) + random() % 12;
  }
  return {random() % 80, enclosing_size(region),
          region.rank > 0 ? std::make_shared<tbuf_region>(region) : nullptr};
}

std::set<std::uint64_t> bytes_of(const Extent& extent) {
  std::set<std::uint64_t> all;
  const tbuf_span span{.offset = extent.begin, .size = extent.size, .region = extent.region.get()};
  plugin::for_each_run(span, [&](std::uint64_t first) {
    for (std::uint64_t i = 0; i < plugin::run_size(span); ++i) all.insert(first + i);
  });
  return all;
}

Footprint footprint_of(const Extent& extent, std::uint32_t intent, std::uint64_t space = 0) {
  Footprint footprint(nullptr, 1, intent);
  footprint.addresses[0] = {{space}, extent};
  return footprint;
}

TEST(Regions, OverlapExactlyWhenTheyShareAByte) {
  std::mt19937 random(1);
  std::array<int, 2> outcomes{};
  for (int pair = 0; pair < 20'000; ++pair) {
    const Extent a = any_extent(random);
    const Extent b = any_extent(random);
    const auto mine = bytes_of(a);
    const auto theirs = bytes_of(b);
    const bool shared = std::ranges::any_of(mine, [&](auto byte) { return theirs.contains(byte); });
    ASSERT_EQ(overlap(a, b), shared) << "pair " << pair;
    ASSERT_TRUE(!encloses(a, b) || std::ranges::includes(mine, theirs)) << "pair " << pair;
    if (a.begin < b.begin + b.size && b.begin < a.begin + a.size) ++outcomes[shared ? 1 : 0];
  }
  EXPECT_GT(std::ranges::min(outcomes), 1000) << "interleaved pairs of one kind were hardly tried";
}

// These would not end if the cost grew with the rows.
TEST(Regions, OfOnePictureAreComparedWithoutVisitingTheirRows) {
  constexpr std::uint64_t count = std::uint64_t{1} << 40;
  EXPECT_FALSE(overlap(rows(0, 960, count, 2048), rows(960, 960, count, 2048)));
  EXPECT_FALSE(overlap(rows(0, 960, count, 2048), rows(960, 960, count / 3, 3 * 2048)));
  EXPECT_TRUE(overlap(rows(0, 960, count, 2048), rows(2048 * (count - 1) + 959, 8, 2, 2048)));
}

TEST(DependencyTracker, FindsEachStreamsLatestConflictAndNothingElse) {
  struct Work {
    Footprint footprint;
    std::uint64_t stream;
  };
  std::mt19937 random(2);
  const auto any_footprint = [&] {
    return footprint_of(any_extent(random), random() % 2 == 0 ? TBUF_SPAN_READ : TBUF_SPAN_WRITE,
                        random() % 2);
  };
  DependencyTracker<Work> tracker;
  std::deque<Work> queued;
  for (int step = 0; step < 3000; ++step) {
    const bool repeats = !queued.empty() && random() % 4 == 0;
    Work& added =
        queued.emplace_back(repeats ? queued.back().footprint : any_footprint(), random() % 3);
    tracker.add(added.footprint, added.stream, &added);
    if (queued.size() > 12) {
      tracker.remove(queued.front().footprint, queued.front().stream, &queued.front());
      queued.pop_front();
    }

    const Footprint asked = any_footprint();
    std::set<const Work*> found;
    tracker.for_each_conflict(asked, [&](const Work& work) { found.insert(&work); });
    std::map<std::uint64_t, const Work*> latest;
    for (const Work& work : queued) {
      const bool conflicts =
          (asked.writes() || work.footprint.writes()) && asked.overlaps(work.footprint);
      if (conflicts) latest[work.stream] = &work;
      ASSERT_TRUE(conflicts || !found.contains(&work)) << "step " << step;
    }
    for (const auto& [stream, work] : latest) ASSERT_TRUE(found.contains(work)) << "step " << step;
  }
  for (const Work& work : queued) tracker.remove(work.footprint, work.stream, &work);
  EXPECT_TRUE(tracker.empty());
}

TEST(DependencyTracker, VisitsOneEntryForAWholeBacklogOnTheSameBytes) {
  DependencyTracker<int> tracker;
  std::vector<int> backlog(10'000);
  for (int& work : backlog)
    tracker.add(footprint_of(rows(0, 960, 1080, 1920), TBUF_SPAN_WRITE), 1, &work);
  std::vector<const int*> visited;
  tracker.for_each_conflict(footprint_of({0, 1}, TBUF_SPAN_READ),
                            [&](const int& work) { visited.push_back(&work); });
  EXPECT_EQ(visited, std::vector<const int*>{&backlog.back()});
}

}  // namespace
}  // namespace tbuf::detail
