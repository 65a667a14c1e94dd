// What a report says, and `keep_going`. examples/missed_sync has the tests of lines in stack
// traces.
#include <cstdlib>

#include "tests/backends/sim/fixture.h"

namespace tbuf::sim {
namespace {

using Reporting = SimTest;
using ReportingDeathTest = SimDeathTest;

TEST_F(Reporting, ARaceNamesBothRunnersAndBothStreams) {
  const Buffer input = filled("input", 100);
  const Buffer output = create("output", 100);
  const auto queue = [&](Runner& runner, const char* name, const Stream& stream) {
    runner.set_name(name);
    runner.execute_async({input.get()}, {output.get()}, stream);
  };
  const auto first = copying_runner(device_, 100);
  const auto second = copying_runner(device_, 100);
  const Stream left(device_, "left");
  queue(*first, "detector", left);
  EXPECT_THAT([&] { queue(*second, "tracker", Stream(device_, "right")); },
              reports("runner 'detector'", "stream 'left'", "runner 'tracker'", "stream 'right'"));
}

TEST_F(Reporting, AJobUnderAnOpenWriteScopeIsNamed) {
  const auto runner = copying_runner(device_, 100);
  const Buffer output = create("output", 100);
  for (const MemoryKind kind : {MemoryKind::device, MemoryKind::shared}) {
    const Buffer input = create("input", 100, kind);
    input->fill_bytes(1);
    auto scope = input->write<std::uint8_t>();
    std::ranges::fill(scope, 7);
    EXPECT_THAT([&] { runner->run({input.get()}, {output.get()}); },
                reports("bytes [0, 100) of 'input'"));
    EXPECT_THAT([&] { device_reads(input); }, reports("bytes [0, 100) of 'input'"));
    scope.commit();
    runner->run({input.get()}, {output.get()});
    EXPECT_EQ(device_reads(output), Bytes(100, 7));
  }
}

TEST_F(ReportingDeathTest, KeepGoingPrintsEachDistinctFaultOnceAndFails) {
  const auto slips_in_a_loop = [] {
    const Device device = Device::open("sim:1?keep_going=1");
    const Stream stream(device);
    const Buffer input = TensorBuffer::create(bytes("input", 100), device);
    const Buffer output = TensorBuffer::create(bytes("output", 100), device);
    for (std::uint8_t frame = 0; frame < 5; ++frame) {
      std::fill_n(raw(input), 100, frame);
      TensorBuffer::copy_tensor_buffer(input.get(), output.get(), {}, stream);
      stream.synchronize();
      peek(output, frame);
    }
  };
  EXPECT_EXIT(
      (slips_in_a_loop(), std::exit(0)), testing::ExitedWithCode(1),
      "sync_for_write.*happened 5 times.*sync_for_read.*happened 5 times.*2 distinct faults");
}

}  // namespace
}  // namespace tbuf::sim
