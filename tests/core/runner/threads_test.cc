// What the docs call thread-safe, from 16 threads at once. ThreadSanitizer is the main judge.
#include <barrier>
#include <thread>

#include "tests/core/runner/test_ops.h"
#include "tests/support/refusal.h"
#include "tests/support/values.h"

namespace tbuf {
namespace {

using test_ops::scaling;
using Floats = std::vector<float>;

constexpr int thread_count = 16;

template <class Body>
void on_threads(int count, Body body) {
  std::barrier start(count);
  std::vector<std::jthread> threads;
  threads.reserve(count);
  for (int index = 0; index < count; ++index) {
    threads.emplace_back([&, index] {
      start.arrive_and_wait();
      body(static_cast<float>(index));
    });
  }
  threads.clear();
}

class Threads : public testing::TestWithParam<const char*> {
 protected:
  const Device device_ = Device::open(GetParam());
  const TensorDesc desc_{"x", {1, 16}, DType::float32};
};

INSTANTIATE_TEST_SUITE_P(, Threads, testing::Values("cpu?pool=1M", "sim"));

TEST_P(Threads, RunnersOfOneOpSeeOnlyTheirOwnResults) {
  const Pipeline pipeline = scaling(desc_.get_shape());
  on_threads(2, [&](float thread) {
    const auto runner = Runner::create(pipeline, device_);
    for (int run = 0; run < 1000; ++run) {
      const float value = thread * 1000 + static_cast<float>(run);
      set_values(*runner->get_inputs()[0], Floats(16, value));
      runner->run(runner->get_inputs(), runner->get_outputs());
      ASSERT_EQ(values_of<float>(*runner->get_outputs()[0]), Floats(16, 2 * value));
    }
  });
}

TEST_P(Threads, ShareOneRunner) {
  const auto runner = Runner::create(scaling({-1, 16}), device_);
  on_threads(thread_count, [&](float thread) {
    const Stream stream(device_);
    for (int run = 0; run < 30; ++run) {
      const TensorDesc desc = desc_.with_shape({1 + run % 2, 16});
      const auto x = holding(desc, Floats(desc.get_element_num(), thread), device_);
      const auto y = TensorBuffer::create(runner->describe_outputs({desc})[0], device_);
      if (run % 3 == 0) runner->run({x.get()}, {y.get()});
      if (run % 3 == 1) runner->wait(runner->execute_async({x.get()}, {y.get()}).first);
      if (run % 3 == 2) runner->execute_async({x.get()}, {y.get()}, stream);
      ASSERT_EQ(values_of<float>(*y), Floats(desc.get_element_num(), 2 * thread));
      ASSERT_GT(runner->statistics().jobs, run);
    }
  });
  EXPECT_EQ(runner->statistics().jobs, thread_count * 30);
}

TEST_P(Threads, ShareOneStreamAndItsEvents) {
  const Stream stream(device_);
  on_threads(thread_count, [&](float thread) {
    const Stream own(device_);
    const Floats values(16, thread);
    for (int round = 0; round < 30; ++round) {
      Floats back(16);
      const auto buffer = TensorBuffer::create(desc_, stream);
      buffer->copy_from_host(0, values.data(), 64, 0, stream);
      own.wait(stream.record());
      buffer->copy_to_host(0, back.data(), 64, 0, own);
      own.synchronize();
      ASSERT_EQ(back, values);
    }
  });
}

TEST_P(Threads, ReadOneBufferAndWriteTheirOwnItemsOfAnother) {
  const auto source = holding(desc_, Floats(16, 1), device_);
  const auto target = TensorBuffer::create(desc_.with_shape({thread_count, 16}), device_);
  on_threads(thread_count, [&](float thread) {
    const auto item = target->item(static_cast<std::size_t>(thread));
    for (int round = 0; round < 30; ++round) {
      TensorBuffer::copy_tensor_buffer(source.get(), item.get(), {.mean = {thread}});
      ASSERT_EQ(values_of<float>(*source), Floats(16, 1));
      ASSERT_EQ(values_of<float>(*item), Floats(16, 1 - thread));
    }
  });
}

TEST_P(Threads, OpenListAllocateAndTrim) {
  const std::uint64_t before = device_.statistics().bytes_allocated;
  on_threads(thread_count, [&](float thread) {
    for (int round = 0; round < 10; ++round) {
      ASSERT_GE(devices().size(), 2);
      const Device passing = Device::open(round % 2 == 0 ? "sim:2" : "cpu?pool=2M");
      for (const Device& device : {passing, Device::open(GetParam())}) {
        ASSERT_EQ(values_of<float>(*holding(desc_, Floats(16, thread), device))[15], thread);
        device.trim_pool();
      }
      ASSERT_EQ(test_ops::scale(thread).fields().value<float>("factor"), thread);
    }
  });
  device_.trim_pool();
  EXPECT_EQ(device_.statistics().bytes_allocated, before);
}

TEST(HostThreads, ConvertLargeTensorsAtOnce) {
  const Device cpu = Device::open("cpu");
  const TensorDesc desc("large", {4 << 20}, DType::int8);
  on_threads(thread_count, [&](float thread) {
    const auto from = TensorBuffer::create(desc, cpu);
    const auto to = TensorBuffer::create(desc.with_dtype(DType::int16), cpu);
    from->fill_bytes(static_cast<std::uint8_t>(thread));
    TensorBuffer::copy_tensor_buffer(from.get(), to.get());
    for (std::size_t at = 0; at < desc.get_element_num(); at += 65521) {
      ASSERT_EQ(to->read<std::int16_t>(at, 1)[0], thread);
    }
  });
}

}  // namespace
}  // namespace tbuf
