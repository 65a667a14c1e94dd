// Every instruction set that this processor has gives the definition's bits, between guard pages.
#include <gtest/gtest.h>

#include <cmath>
#include <list>
#include <numeric>
#include <set>

#include "core/convert/simd/kernels.h"
#include "core/frame/host/execute.h"
#include "core/frame/planes.h"
#include "tests/core/frame/expectation.h"

namespace tbuf::frame_cases {
namespace {

Bytes run_on_host(const Case& call, const frame::Output& output, const convert::Tuning& tuning) {
  const bool guards_the_end = call.seed % 13 < 9;
  const GuardedBytes to(call.before, guards_the_end);
  std::list<GuardedBytes> planes;
  std::vector<frame::HostItem> items;
  for (const Crop& crop : call.crops) {
    frame::HostItem item{describe_item(call, crop)};
    item.to = reinterpret_cast<std::byte*>(to.data()) + items.size() * output.item_pitch();
    tbuf_rect& source = item.work.source;
    const Rect pixels{source.x, source.y, source.width, source.height};
    // Only the bytes that the item may read are there.
    for (int plane = 0; plane < frame::plane_count(item.work.format); ++plane) {
      const auto& [pitch, bytes] = call.pictures[crop.picture].planes[plane];
      const Rect part = frame::bytes_of(item.work.format, plane, pixels);
      const auto needed =
          std::span(bytes).subspan(part.y * pitch + part.x, (part.height - 1) * pitch + part.width);
      item.planes[plane] = planes.emplace_back(needed, guards_the_end).data();
    }
    source.x -= frame::aligned_to_chroma(item.work.format, pixels).x;
    source.y -= frame::aligned_to_chroma(item.work.format, pixels).y;
    items.push_back(item);
  }
  tbuf_preprocessing work = output.work();
  apply_options(call, work);
  frame::execute(work, output, items, tuning);
  return to.copy();
}

void check(const Case& call, int threads) {
  const frame::Output output(call.output, call.crops.size(), call.options.mean,
                             call.options.stddev);
  if (!output.has_table()) return;  // routes_test has these, as they need a converting copy.
  const Expectation expectation(call);
  ASSERT_TRUE(expectation.is_met_by(run_on_host(call, output, {}))) << "with no kernels";
  for (const convert::Kernels* kernels : convert::usable_kernels()) {
    const convert::Tuning tuning{kernels, call.seed % 3 == 0, threads};
    ASSERT_TRUE(expectation.is_met_by(run_on_host(call, output, tuning))) << kernels->name;
  }
}

/// A case whose output has several bands, and whose levels are all different elements.
Case enlarged(unsigned seed, std::int64_t width, std::int64_t height) {
  Case call(seed);
  const std::int64_t frames = std::ssize(call.crops);
  call.output =
      seed % 2 == 0
          ? TensorDesc("input", {frames, 3, height, width}, DType::float32).with_layout("NCHW")
          : TensorDesc("input", {frames, height, width, 3}, DType::uint8).with_layout("NHWC");
  call.options.mean = call.options.stddev = {};
  call.before.assign(call.output.get_data_size(), 0xEE);
  return call;
}

TEST(FrameKernels, GiveTheDefinitionsBits) {
  for (unsigned seed = 0; seed < 1800 && !HasFailure(); ++seed) check(Case(seed), 1);
}

TEST(FrameKernels, ApplyEveryFormOfByteTable) {
  std::set<frame::ByteTable::Form> forms;
  for (int seed = 0; seed < 400; ++seed) {
    // Lines that rise and fall, shallow and steep, some of which saturate. One in five is bent.
    Bytes results(256);
    for (int level = 0; level < 256; ++level) {
      const double line = (level - seed % 256) * (seed % 61 - 30) / 17.0 + (seed * 7) % 256;
      results[level] = seed < 2 ? level ^ 128 * seed : std::clamp<long>(std::lround(line), 0, 255);
    }
    if (seed % 5 == 4) results[seed % 256] += 2;
    const frame::ByteTable table(results.data());
    forms.insert(table.form);
    for (const convert::Kernels* usable : convert::usable_kernels()) {
      Bytes levels(256);
      std::iota(levels.begin(), levels.end(), 0);
      frame::kernels_like(*usable).look_up(table, levels.data(), levels.size());
      ASSERT_EQ(levels, results) << usable->name << ", seed " << seed;
    }
  }
  EXPECT_EQ(forms.size(), 3);
}

TEST(FrameKernels, GiveThemForOutputsOfAnyShape) {
  for (unsigned seed = 0; seed < 60 && !HasFailure(); seed += 7) {
    check(enlarged(seed, 9001, 2), 1);
    check(enlarged(seed, 1, 1), 1);
  }
}

TEST(FrameKernels, ThreadsShareTheBands) {
  for (unsigned seed = 0; seed < 180 && !HasFailure(); seed += 13)
    check(enlarged(seed, 131, 150), 3);
}

}  // namespace
}  // namespace tbuf::frame_cases
