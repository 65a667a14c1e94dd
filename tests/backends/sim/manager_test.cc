// The slips of a TensorRT-style loop. tests/model has the right loops that come nearest to them.
#include <array>

#include "tests/backends/sim/fixture.h"

namespace tbuf::sim {
namespace {

class ManagerDeathTest : public SimDeathTest {
 protected:
  void write(std::uint8_t value) const {
    std::fill_n(static_cast<std::uint8_t*>(manager_.get_host_buffer("x")), 100, value);
  }
  void run() const { runner_->run(manager_.get_inputs(), manager_.get_outputs()); }
  std::uint8_t result() const { return peek(manager_.get_host_buffer("y"), 3); }

  void infer(std::uint8_t value) {
    write(value);
    manager_.copy_input_to_device();
    run();
  }

  const std::unique_ptr<Runner> runner_ = copying_runner(device_, 100);
  BufferManager manager_{*runner_};
};

using Manager = ManagerDeathTest;

TEST_F(Manager, AnInputThatWasNeverUploadedIsNamed) {
  write(7);
  const auto named = reports("the input 'x'", "bytes [0, 100)", "call copy_input_to_device");
  EXPECT_THAT([&] { run(); }, named);
  EXPECT_THAT(
      [&] { runner_->execute_async(manager_.get_inputs(), manager_.get_outputs(), stream_); },
      named);
  manager_.copy_input_to_device();
  run();
  manager_.copy_output_to_host();
  EXPECT_EQ(result(), 7);
}

TEST_F(Manager, AnAddressOfTheInputIsCheckedToo) {
  write(7);
  const auto address = reinterpret_cast<std::uint64_t>(manager_.get_device_buffer("x"));
  const Buffer wrapped = TensorBuffer::wrap_device(bytes("engine's", 100), address, device_);
  EXPECT_THAT([&] { device_reads(wrapped); }, reports("never uploaded"));
}

TEST_F(Manager, AnUploadOutsideTheLoopIsNamed) {
  infer(1);
  write(2);
  run();
  write(3);
  EXPECT_THAT([&] { run(); }, reports("the input 'x'", "never uploaded"));
}

TEST_F(Manager, TheNextFrameMayBePreparedInTwoPassesAroundAJob) {
  infer(1);
  write(114);
  run();
  infer(3);
  manager_.copy_output_to_host();
  EXPECT_EQ(result(), 3);
}

TEST_F(Manager, AnOutputThatIsNotWantedLeavesItsNeighbourFree) {
  const BufferManager manager({}, {bytes("unwanted", 100), bytes("wanted", 100)}, device_);
  for (TensorBuffer* output : manager.get_outputs()) output->fill_bytes(5, stream_);
  TensorBuffer::copy_tensor_buffer(manager.get_outputs()[1], &manager.get_host_tensor("wanted"));
  std::array<int, 2> ends{};
  ASSERT_EQ(pipe(ends.data()), 0);
  EXPECT_EQ(::write(ends[1], manager.get_host_buffer("wanted"), 100), 100);
  for (const int end : ends) close(end);
}

TEST_F(Manager, AWarmUpRunNeedsNoTransfer) {
  run();
  infer(4);
  manager_.copy_output_to_host();
  EXPECT_EQ(result(), 4);
}

TEST_F(Manager, AnInputMayBeFilledOnTheDevice) {
  write(7);
  manager_.get_device_tensor("x").fill_bytes(4, stream_);
  run();
  manager_.copy_output_to_host();
  EXPECT_EQ(result(), 4);
}

TEST_F(ManagerDeathTest, AnOutputThatWasNeverDownloadedIsNamed) {
  infer(7);
  EXPECT_DEATH(result(),
               R"(\[3, 4\) of 'y', an output that was never downloaded; call copy_output)");
  EXPECT_THAT([&] { return manager_.get_host_tensor("y").read<std::uint8_t>()[0]; },
              reports("'y', an output that was never downloaded"));
  manager_.copy_output_to_host();
  EXPECT_EQ(result(), 7);
}

TEST_F(ManagerDeathTest, AReadBeforeTheWaitIsNamed) {
  infer(7);
  manager_.copy_output_to_host_async(stream_);
  EXPECT_DEATH(result(),
               R"(the host reads bytes \[3, 4\) of .* while the copy.*wait for it first)");
  stream_.synchronize();
  EXPECT_EQ(result(), 7);
}

TEST_F(Manager, AWriteBeforeTheWaitIsNamed) {
  write(1);
  manager_.copy_input_to_device_async(stream_);
  write(2);
  EXPECT_THAT([&] { stream_.synchronize(); },
              reports("the host writes bytes [0, 100)", "wait for it first"));
}

}  // namespace
}  // namespace tbuf::sim
