// Being told that work has ended: callbacks, descriptors and timed waits.
#include <poll.h>
#include <unistd.h>

#include <cmath>
#include <future>

#include "tests/core/stream/fixture.h"

namespace tbuf {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;

using Completion = OnEachKindOfStream;
INSTANTIATE_TEST_SUITE_P(, Completion, each_kind_of_stream());

/// Returns a future that the event's callback fulfils.
std::future<void> future_of(const Event& event) {
  const auto promise = std::make_shared<std::promise<void>>();
  event.on_complete([promise](const std::exception_ptr& error) {
    error ? promise->set_exception(error) : promise->set_value();
  });
  return promise->get_future();
}

bool is_readable(int descriptor, int milliseconds) {
  pollfd wanted{descriptor, POLLIN, 0};
  return poll(&wanted, 1, milliseconds) == 1;
}

TEST_P(Completion, ACallbackComesWithNoFurtherCallAndMayReadTheResult) {
  const Buffer buffer = create(4);
  const Held held(stream_);
  buffer->fill_bytes(7, stream_);
  std::promise<Bytes> seen;
  stream_.record().on_complete(
      [&](const std::exception_ptr&) { seen.set_value(values_of<std::uint8_t>(*buffer)); });
  std::future<Bytes> result = seen.get_future();
  EXPECT_EQ(result.wait_for(0s), std::future_status::timeout);
  Held::open();
  EXPECT_EQ(result.get(), Bytes(4, 7));
  stream_.synchronize();
}

TEST_P(Completion, CallbacksRunInOrderAndBeforeAWaitReturns) {
  const Buffer buffer = create(4);
  std::vector<int> order;
  for (int i = 0; i < 100; ++i) {
    buffer->fill_bytes(1, stream_);
    stream_.record().on_complete([&order, i](const std::exception_ptr&) { order.push_back(i); });
  }
  stream_.synchronize();
  EXPECT_EQ(order.size(), 100);
  EXPECT_TRUE(std::ranges::is_sorted(order));
}

TEST_P(Completion, ACallbackMayQueueTheNextFrameAndWaitForIt) {
  const Buffer buffer = create(1);
  std::promise<void> done;
  std::function<void(int)> queue_frame = [&](int frame) {
    if (frame == 200) return done.set_value();
    buffer->fill_bytes(frame, stream_);
    if (frame % 10 == 0) stream_.synchronize();
    stream_.record().on_complete([&, frame](const std::exception_ptr&) { queue_frame(frame + 1); });
  };
  queue_frame(0);
  done.get_future().get();
  stream_.synchronize();
  EXPECT_EQ(values_of<std::uint8_t>(*buffer), Bytes{199});
}

TEST_P(Completion, ASlowCallbackHoldsUpNoWork) {
  const Buffer buffer = create(1);
  std::promise<void> may_return;
  std::promise<void> has_begun;
  stream_.record().on_complete([&](const std::exception_ptr&) {
    has_begun.set_value();
    may_return.get_future().wait();
  });
  has_begun.get_future().wait();
  buffer->fill_bytes(3, stream_);
  const Stream other(device_);
  other.wait(stream_.record());
  other.synchronize();
  EXPECT_EQ(values_of<std::uint8_t>(*buffer), Bytes{3});
  may_return.set_value();
  stream_.synchronize();
}

TEST_P(Completion, AnEventOutlivesItsStream) {
  const Event event = Stream(device_).record();
  bool was_called = false;
  event.on_complete([&](const std::exception_ptr& error) { was_called = !error; });
  EXPECT_TRUE(was_called);
  const int descriptor = event.descriptor();
  EXPECT_TRUE(is_readable(descriptor, 0));
  close(descriptor);
  EXPECT_REFUSED(event.on_complete({}), invalid_argument, "empty");
}

TEST_P(Completion, WhatACallbackThrowsIsThrownByTheNextWait) {
  stream_.record().on_complete(
      [](const std::exception_ptr&) { throw Error(ErrorCode::io, "the display is gone"); });
  EXPECT_REFUSED(stream_.synchronize(), io, "the display is gone");
  stream_.synchronize();
}

TEST_P(Completion, ADescriptorBecomesReadable) {
  const Buffer buffer = create(4);
  const Held held(stream_);
  buffer->fill_bytes(7, stream_);
  const Event event = stream_.record();
  close(event.descriptor());  // One that is closed early harms nothing.
  const int descriptor = event.descriptor();
  EXPECT_FALSE(is_readable(descriptor, 0));
  Held::open();
  EXPECT_TRUE(is_readable(descriptor, -1));
  EXPECT_TRUE(event.is_complete());
  close(descriptor);
}

TEST_P(Completion, AnEventStaysCompleteWhileALateCallbackRuns) {
  const Event event = stream_.record();
  event.synchronize();
  Signal may_end;
  event.on_complete([&](const std::exception_ptr&) { may_end.take(); });
  EXPECT_TRUE(event.is_complete());
  may_end.give();
  event.synchronize();
}

TEST_P(Completion, AWaitThatTimesOutCanBeRepeated) {
  const Buffer buffer = create(4);
  const Held held(stream_);
  buffer->fill_bytes(7, stream_);
  const Event event = stream_.record();
  for (const auto timeout : {-1ns, 0ns, 2'000'000ns}) EXPECT_FALSE(event.wait_for(timeout));
  Held::open();
  EXPECT_TRUE(event.wait_for(std::chrono::nanoseconds::max()));
}

TEST_P(Completion, PollingNewEventsPilesNothingUp) {
  const Buffer buffer = create(4);
  const Held held(stream_);
  buffer->fill_bytes(7, stream_);
  for (int i = 0; i < 3000; ++i) ASSERT_FALSE(stream_.record().is_complete());
  EXPECT_LE(controls.live_events, 3);
  buffer->fill_bytes(8, stream_);  // This would wait if the backlog were full.
}

class JobEvents : public testing::TestWithParam<const char*> {
 protected:
  std::uint32_t queue_job(float value, const std::optional<Stream>& stream = {}) const {
    const Buffer input = holding({"x", {1}, DType::float32}, Floats{value}, device_);
    return runner_->execute_async({input.get()}, runner_->get_outputs(), stream).first;
  }

  const Device device_ = open_device(GetParam());
  const std::unique_ptr<Runner> runner_ = Runner::create(test_ops::scaling({1}), device_);
};
INSTANTIATE_TEST_SUITE_P(, JobEvents, each_kind_of_stream());

TEST_P(JobEvents, EachTellsItsOwnJobsError) {
  std::vector<std::future<void>> outcomes;
  const std::uint32_t unheard = queue_job(NAN);
  for (const float value : {1.0F, NAN, 2.0F}) {
    outcomes.push_back(future_of(runner_->event(queue_job(value))));
  }
  outcomes[0].get();
  EXPECT_REFUSED(outcomes[1].get(), device, "job 2 of runner", "(scale)", "NaN");
  outcomes[2].get();
  EXPECT_REFUSED(runner_->event(unheard).synchronize(), device, "job 0");
  EXPECT_REFUSED(runner_->event(4), invalid_argument, "no job 4");
  EXPECT_REFUSED(runner_->event(-1), invalid_argument, "no job -1");
}

TEST_P(JobEvents, AJobThatIsLongOverStillHasOne) {
  for (int job = 0; job < 5; ++job) runner_->wait(queue_job(1));
  future_of(runner_->event(0)).get();
  const Stream stream(device_);
  stream.wait(runner_->event(0));
  stream.synchronize();
}

TEST_P(JobEvents, ACallbackMayQueueAJobWhileAnotherThreadRunsOne) {
  std::promise<void> done;
  std::function<void(int)> next = [&](int left) {
    if (left == 0) return done.set_value();
    runner_->event(queue_job(1)).on_complete([&, left](const std::exception_ptr&) {
      next(left - 1);
    });
  };
  runner_->get_outputs();
  next(100);
  const Buffer x = holding({"x", {1}, DType::float32}, Floats{2}, device_);
  const Buffer y = TensorBuffer::create({"y", {1}, DType::float32}, device_);
  for (int run = 0; run < 100; ++run) runner_->run({x.get()}, {y.get()});
  done.get_future().get();
  runner_->wait(-1);
  EXPECT_EQ(runner_->statistics().jobs, 200);
}

TEST_P(JobEvents, WhatACallbackThrowsIsThrownByTheRunnersNextWait) {
  const std::uint32_t job = queue_job(1);
  runner_->event(job).on_complete(
      [](const std::exception_ptr&) { throw Error(ErrorCode::io, "the display is gone"); });
  EXPECT_REFUSED(runner_->wait(job), io, "the display is gone");
  EXPECT_EQ(runner_->wait(-1), 0);
}

TEST_P(JobEvents, AnErrorNamesTheRunnerAndTheStream) {
  runner_->set_name("detector");
  const Stream stream(device_, "camera 1");
  EXPECT_REFUSED((queue_job(NAN, stream), stream.synchronize()), device,
                 "job 0 of runner 'detector' on stream 'camera 1': ", "NaN");
}

TEST(StreamEvents, AnErrorGoesToOneCallbackOnly) {
  const Device cpu = Device::open("cpu");
  const auto runner = Runner::create(test_ops::scaling({1}), cpu);
  const Stream stream(cpu);
  std::vector<bool> failed;
  for (const float value : {1.0F, NAN, 2.0F}) {
    const Buffer input = holding({"x", {1}, DType::float32}, Floats{value}, cpu);
    runner->execute_async({input.get()}, runner->get_outputs(), stream);
    stream.record().on_complete(
        [&](const std::exception_ptr& error) { failed.push_back(!!error); });
  }
  stream.synchronize();
  EXPECT_THAT(failed, ElementsAre(false, true, false));
}

TEST(StreamEvents, AWaitOnAnotherStreamThrowsTheErrorThatItFollows) {
  const Device cpu = Device::open("cpu");
  const auto runner = Runner::create(test_ops::scaling({1}), cpu);
  const Stream first(cpu), second(cpu), third(cpu), unrelated(cpu);
  set_values(*runner->get_inputs()[0], Floats{NAN});
  runner->execute_async(runner->get_inputs(), runner->get_outputs(), first);
  second.wait(first.record());
  third.wait(second.record());
  unrelated.synchronize();
  EXPECT_REFUSED(third.synchronize(), device, "NaN");
  first.synchronize();
}

TEST(Sim, CountsACallbackAndADescriptorAsAWait) {
  const Device sim = Device::open("sim?latency=0");
  const Stream first(sim), second(sim);
  const Buffer buffer = TensorBuffer::create(bytes(4), sim);
  buffer->fill_bytes(1, first);
  future_of(first.record()).get();
  buffer->fill_bytes(2, second);
  const int descriptor = second.record().descriptor();
  EXPECT_TRUE(is_readable(descriptor, -1));
  close(descriptor);
  buffer->fill_bytes(3, first);
  EXPECT_EQ(values_of<std::uint8_t>(*buffer), Bytes(4, 3));
}

TEST(Sim, NamesBothRunnersAndStreamsOfARace) {
  const Device sim = Device::open("sim");
  const Stream left(sim, "left"), right(sim, "right");
  const auto detector = Runner::create(test_ops::scaling({1}), sim);
  const auto tracker = Runner::create(test_ops::scaling({1}), sim);
  detector->set_name("detector");
  tracker->set_name("tracker");
  set_values(*detector->get_inputs()[0], Floats{1});
  detector->execute_async(detector->get_inputs(), detector->get_outputs(), left);
  EXPECT_REFUSED(tracker->execute_async(detector->get_outputs(), tracker->get_outputs(), right),
                 hazard, "job 0 of runner 'tracker' on stream 'right' reads",
                 "job 0 of runner 'detector' on stream 'left' writes");
}

}  // namespace
}  // namespace tbuf
