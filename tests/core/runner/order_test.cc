// Queued work that is held back: whom its failure reaches, and who waits for it.
#include <array>
#include <cmath>
#include <thread>

#include "tests/core/runner/test_ops.h"
#include "tests/support/refusal.h"
#include "tests/support/values.h"

namespace tbuf {
namespace {

using test_ops::scaling;
using test_ops::witness;
using Buffer = std::unique_ptr<TensorBuffer>;
using Floats = std::vector<float>;

class Order : public testing::TestWithParam<const char*> {
 protected:
  Order() { witness.may_run = false; }
  ~Order() override { witness.let_run(); }

  Buffer one(float value) const {
    return holding({"one", {1}, DType::float32}, Floats{value}, device_);
  }
  std::uint32_t queue_job(const Buffer& from, const Buffer& to,
                          const std::optional<Stream>& stream = {}) const {
    return runner_->execute_async({from.get()}, {to.get()}, stream).first;
  }
  void queue_copy(const Buffer& from, const Buffer& to) const {
    TensorBuffer::copy_tensor_buffer(from.get(), to.get(), {}, stream_);
  }

  const Device device_ = Device::open(GetParam());
  std::optional<Stream> stream_{std::in_place, device_};
  std::unique_ptr<Runner> runner_ = Runner::create(scaling({1}), device_);
  const Buffer bad_ = one(NAN);
  const Buffer good_ = one(3);
  const Buffer middle_ = one(0);
  const Buffer last_ = one(0);
};

INSTANTIATE_TEST_SUITE_P(, Order, testing::Values("cpu", "sim"));

TEST_P(Order, AFailureReachesWorkBehindItOnTheSameStream) {
  queue_job(bad_, middle_, stream_);
  queue_copy(middle_, last_);
  witness.let_run();
  EXPECT_REFUSED(values_of<float>(*last_), device, "NaN");
  stream_->synchronize();  // It is thrown once.
}

TEST_P(Order, AJobFailsWithTheOneThatFeedsItEvenIfThatWasReportedFirst) {
  const auto first = queue_job(bad_, middle_);
  const auto second = queue_job(middle_, last_);
  witness.let_run();
  EXPECT_REFUSED(runner_->wait(first), device, "NaN");
  EXPECT_REFUSED(runner_->wait(second), device, "NaN");
}

TEST_P(Order, AResultThatWasReplacedFailsNothing) {
  const auto failed = queue_job(bad_, middle_);
  queue_job(good_, middle_);
  const auto other = Runner::create(scaling({1}), device_);
  other->execute_async({middle_.get()}, {last_.get()});
  witness.let_run();
  EXPECT_EQ(values_of<float>(*last_), Floats{12});
  EXPECT_EQ(values_of<float>(*middle_), Floats{6});
  EXPECT_REFUSED(runner_->wait(failed), device, "NaN");
}

TEST_P(Order, TheHostMayReplaceAFailedResultToo) {
  queue_job(bad_, middle_, stream_);
  witness.let_run();
  set_values(*middle_, Floats{5});
  queue_copy(middle_, last_);
  EXPECT_EQ(values_of<float>(*last_), Floats{5});
  EXPECT_REFUSED(stream_->synchronize(), device, "NaN");
}

TEST_P(Order, AnErrorOutlivesItsRunnerAndItsStream) {
  queue_job(bad_, middle_);
  queue_job(bad_, last_, stream_);
  witness.let_run();
  runner_.reset();
  stream_.reset();
  EXPECT_REFUSED(values_of<float>(*middle_), device, "NaN");
  EXPECT_REFUSED(values_of<float>(*last_), device, "NaN");
  EXPECT_EQ(values_of<float>(*last_), Floats{0});
}

TEST_P(Order, AnErrorOutlastsAFullStream) {
  queue_job(bad_, middle_, stream_);
  witness.let_run();
  for (int i = 0; i < 1100; ++i) queue_copy(good_, last_);
  EXPECT_REFUSED(values_of<float>(*middle_), device, "NaN");
  queue_job(bad_, middle_, stream_);
  for (int i = 0; i < 1100; ++i) queue_copy(good_, last_);
  EXPECT_REFUSED(stream_->synchronize(), device, "NaN");
}

TEST_P(Order, AReleaseCallbackMayQueueOnAFullStream) {
  float value = 4;
  queue_job(TensorBuffer::wrap_host(*good_->get_tensor(), &value, [&] { queue_copy(good_, bad_); }),
            middle_, stream_);
  for (int i = 1; i < 1024; ++i) queue_copy(good_, last_);
  const std::jthread opener([] { witness.let_run(); });
  queue_copy(good_, last_);
  stream_->synchronize();
  EXPECT_EQ(values_of<float>(*bad_), Floats{3});
}

TEST_P(Order, AViewOfBorrowedMemoryWaitsOnlyIfItIsTheLast) {
  float value = 0;
  Buffer borrowed = TensorBuffer::wrap_host(*good_->get_tensor(), &value);
  queue_job(good_, borrowed->item(0));
  Buffer view = borrowed->item(0);
  witness.let_run();
  borrowed.reset();
  EXPECT_EQ(value, 6);
  queue_job(one(4), view);
  view.reset();
  EXPECT_EQ(value, 8);
}

TEST_P(Order, AReadWaitsForTheJobThatSizesItsBuffer) {
  const auto sizing = Runner::create({.steps = {{Op("positives")}}}, device_);
  queue_job(good_, middle_);
  sizing->execute_async({middle_.get()}, sizing->get_outputs());
  witness.let_run();
  EXPECT_EQ(values_of<float>(*sizing->get_outputs()[0]), Floats{6});
}

TEST(Sim, LearnsOfAWaitThroughAStreamThatItDoesNotCheck) {
  const Device sim = Device::open("sim");
  const Device cpu = Device::open("cpu");
  const TensorDesc desc("x", {4}, DType::uint8);
  const Buffer on_sim = TensorBuffer::create(desc, sim);
  const Buffer on_cpu = TensorBuffer::create(desc, cpu);
  const Stream first(sim), relay(cpu), second(sim);
  on_sim->fill_bytes(1, first);
  relay.wait(first.record());
  on_cpu->fill_bytes(2, relay);
  // A statistic shows that the fill has finished, which sim does not count as a wait for it.
  const Device unrelated = Device::open("sim:7");
  const Buffer later = TensorBuffer::create(desc, unrelated, MemoryKind::device);
  const std::array<std::uint8_t, 4> bytes{};
  later->copy_from_host(0, bytes.data(), bytes.size(), 0, relay);
  while (unrelated.statistics().transfers == 0) std::this_thread::yield();
  EXPECT_EQ(on_cpu->read<std::uint8_t>()[0], 2);
  on_sim->fill_bytes(3, second);
  EXPECT_EQ(on_sim->read<std::uint8_t>()[0], 3);
}

TEST(Sim, LetsTwoStreamsCopyOtherRowsOfOnePitchedTensor) {
  const Device sim = Device::open("sim");
  const Buffer image =
      TensorBuffer::create(TensorDesc("image", {2, 64}, DType::uint8).with_strides({128, 1}), sim);
  const std::vector<std::uint8_t> row(64, 7);
  const Stream first(sim), second(sim);
  image->copy_from_host(0, row.data(), 64, 0, first);
  image->copy_from_host(1, row.data(), 64, 0, second);
  EXPECT_EQ(values_of<std::uint8_t>(*image), std::vector<std::uint8_t>(128, 7));
}

TEST(ForkDeathTest, AChildIsRefusedItsParentsRunnerAndCanDestroyIt) {
  auto runner = Runner::create(scaling({1}), Device::open("cpu"));
  set_values(*runner->get_inputs()[0], Floats{1});
  const auto queue = [&] {
    return runner->execute_async(runner->get_inputs(), runner->get_outputs()).first;
  };
  witness.may_run = false;
  const auto job = queue();
  const auto child = [&] {
    const bool refused = is_refused(queue, ErrorCode::unavailable, {"fork()"}) &&
                         is_refused([&] { runner->wait(job); }, ErrorCode::unavailable, {"fork()"});
    runner.reset();
    std::_Exit(refused ? 0 : 1);
  };
  EXPECT_EXIT(child(), testing::ExitedWithCode(0), "");
  witness.let_run();
  EXPECT_EQ(runner->wait(job), 0);
}

}  // namespace
}  // namespace tbuf
