// sim's geometry of pitched accesses, against sets of bytes.
#include "backends/sim/runs.h"

#include <gtest/gtest.h>

#include <random>
#include <set>

#include "backends/sim/runs_map.h"
#include "tbuf/abi/region.h"

namespace tbuf::sim {
namespace {

struct Sample {
  Runs runs;
  std::set<std::uint64_t> offsets;

  std::set<std::uint64_t> blocks(std::uint64_t block) const {
    std::set<std::uint64_t> all;
    for (const std::uint64_t offset : offsets) all.insert(offset / block);
    return all;
  }

  std::optional<std::uint64_t> first_near(const Sample& other, std::uint64_t block) const {
    const std::set<std::uint64_t> theirs = other.blocks(block);
    const auto found =
        std::ranges::find_if(offsets, [&](auto offset) { return theirs.contains(offset / block); });
    return found != offsets.end() ? std::optional(*found) : std::nullopt;
  }
};

Sample sample(std::mt19937& random) {
  tbuf_region region{.run_size = 1 + random() % 6,
                     .rank = static_cast<std::uint32_t>(random() % 4)};
  std::uint64_t size = region.run_size;
  for (std::uint32_t axis = region.rank; axis-- > 0;) {
    region.counts[axis] = 1 + random() % 4;
    // Half of the strides are round, so that two samples often have a period in common.
    region.strides[axis] = random() % 2 == 0 ? size + random() % 9 : (size + 15) / 16 * 16;
    size += (region.counts[axis] - 1) * region.strides[axis];
  }
  const tbuf_span span{.offset = random() % 100, .size = size, .region = &region};
  Sample made{Runs({span.offset, span.offset + size}, &region)};
  plugin::for_each_run(span, [&](std::uint64_t offset) {
    for (std::uint64_t i = 0; i < region.run_size; ++i) made.offsets.insert(offset + i);
  });
  return made;
}

TEST(SimRuns, AgreeWithSetsOfBytes) {
  std::mt19937 random(1);
  for (int round = 0; round < 3000; ++round) {
    const Sample one = sample(random);
    const Sample other = sample(random);
    const std::uint64_t block = std::uint64_t{1} << random() % 4;
    const Range near = one.runs.first_near(other.runs, block);
    ASSERT_EQ(near.empty() ? std::nullopt : std::optional(near.begin), one.first_near(other, block))
        << "round " << round;

    std::set<std::uint64_t> visited;
    one.runs.for_each_stretch(block, [&](Range stretch) {
      EXPECT_FALSE(visited.contains(stretch.begin / block - 1));
      for (auto at = stretch.begin; at < stretch.end; at += block) visited.insert(at / block);
    });
    ASSERT_EQ(visited, one.blocks(block)) << "round " << round;
  }
}

TEST(SimRuns, AMapFindsExactlyTheEntriesThatAreNear) {
  std::mt19937 random(2);
  std::vector<Sample> samples;
  RunsMap<std::set<std::size_t>> map;
  for (std::size_t index = 0; index < 40; ++index) {
    map[samples.emplace_back(sample(random)).runs].insert(index);
  }
  for (int round = 0; round < 100; ++round) {
    const Sample wanted = sample(random);
    const std::uint64_t block = round % 2 == 0 ? 1 : 8;
    std::set<std::size_t> found;
    map.any_near(wanted.runs, block, [&](const Runs&, const std::set<std::size_t>& indices) {
      found.insert(indices.begin(), indices.end());
      return false;
    });
    for (std::size_t index = 0; index < samples.size(); ++index) {
      ASSERT_EQ(found.contains(index), samples[index].first_near(wanted, block).has_value());
    }
  }
}

// A search that visited these rows would never end.
TEST(SimRuns, TwoHalvesOfAPictureAreToldApartWithoutVisitingRows) {
  constexpr std::uint64_t rows = std::uint64_t{1} << 45;
  const auto half = [](std::uint64_t first, std::uint64_t width, std::uint64_t pitch) {
    const tbuf_region region{.run_size = width, .rank = 1, .counts = {rows}, .strides = {pitch}};
    return Runs({first, first + (rows - 1) * pitch + width}, &region);
  };
  EXPECT_TRUE(half(0, 2880, 5760).first_near(half(2880, 2880, 5760), line_size).empty());
  EXPECT_TRUE(half(0, 300, 1001).first_near(half(500, 300, 1001), line_size).empty());
  EXPECT_EQ(half(0, 2881, 5760).first_shared(half(2880, 2880, 5760)), (Range{2880, 2881}));
}

}  // namespace
}  // namespace tbuf::sim
