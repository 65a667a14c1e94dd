// The order of queued work, and the life of what it uses.
#include <chrono>
#include <thread>

#include "tools/tbuf/conformance/check.h"

namespace tbuf::conformance {
namespace {

constexpr std::size_t size = 256 << 10;
constexpr std::uint8_t last_fill = 8;

// Enough work that a real device is still busy when the host goes on.
void fill_late(TensorBuffer& buffer, const Stream& stream) {
  for (std::uint8_t value = 1; value <= last_fill; ++value) buffer.fill_bytes(value, stream);
}

void stream_order(const Subject& subject) {
  const Bytes input = pattern(size, 1);
  Bytes output(size);
  const Buffer source = TensorBuffer::wrap_host(bytes_desc(size), input.data());
  const Buffer sink = TensorBuffer::wrap_host(bytes_desc(size), output.data());
  const Buffer first = subject.create(bytes_desc(size));
  const Buffer second = subject.create(bytes_desc(size));
  const Stream stream(subject.device);
  fill_late(*first, stream);
  queue_copy(source.get(), first.get(), stream);
  queue_copy(first.get(), second.get(), stream);
  fill_late(*first, stream);
  queue_copy(second.get(), sink.get(), stream);
  stream.synchronize();
  require_equal(output, input, "a chain of copies on one stream");
}

void events_order_streams(const Subject& subject) {
  const Specimen from(subject, size);
  const Specimen to(subject, size, 1);
  const Stream producer(subject.device);
  const Stream consumer(subject.device);
  fill_late(*from, producer);
  consumer.wait(producer.record());
  queue_copy(from.get(), to.get(), consumer);
  consumer.synchronize();
  require_equal(device_read(*to), Bytes(size, last_fill), "a copy that waited for an event");
}

void events_tell_the_host(const Subject& subject) {
  for (const bool polls : {false, true}) {
    Bytes output(size);
    const Buffer sink = TensorBuffer::wrap_host(bytes_desc(size), output.data());
    const Specimen specimen(subject, size);
    const Stream stream(subject.device);
    fill_late(*specimen, stream);
    queue_copy(specimen.get(), sink.get(), stream);
    const Event event = stream.record();
    if (!polls) event.synchronize();
    const auto deadline = std::chrono::steady_clock::now() + subject.patience;
    while (!event.is_complete()) {
      require(polls, "an event is not complete after synchronize");
      require(std::chrono::steady_clock::now() < deadline,
              concat("an event is not complete after ", subject.patience.count(), " ms"));
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    require_equal(output, Bytes(size, last_fill),
                  polls ? "a copy whose event is complete" : "a copy whose event was waited for");
  }
}

void blocking_calls_wait(const Subject& subject) {
  Specimen from(subject, size);
  Specimen to(subject, size, 1);
  const Stream stream(subject.device);
  fill_late(*from, stream);
  Bytes fetched(size);
  from->copy_to_host(0, fetched.data(), size, 0);
  require_equal(fetched, Bytes(size, last_fill), "copy_to_host behind queued fills");

  fill_late(*to, stream);
  queue_copy(from.get(), to.get(), stream);
  const Bytes next = from.expect_new({0, size});
  from->copy_from_host(0, next.data(), size, 0);
  stream.synchronize();
  to.expect(0, fetched);
  to.verify("a queued copy whose source was then overwritten");
  from.verify("copy_from_host behind a queued read");
}

void memory_outlives_work(const Subject& subject) {
  const Specimen to(subject, size);
  const Stream stream(subject.device);
  {
    const Buffer from = subject.create(bytes_desc(size));
    fill_late(*from, stream);
    queue_copy(from.get(), to.get(), stream);
  }
  const Specimen newcomer(subject, size, 1);
  stream.synchronize();
  require_equal(device_read(*to), Bytes(size, last_fill), "a copy from a buffer that is gone");
  newcomer.verify("work on a buffer that is gone");
}

void stream_ordered_allocation(const Subject& subject) {
  std::vector<Specimen> results;
  for (const std::uint32_t seed : {1, 2, 3}) results.emplace_back(subject, size, seed);
  const Stream stream(subject.device);
  std::uint8_t value = 0;
  for (Specimen& result : results) {
    const Buffer scratch = TensorBuffer::create(bytes_desc(size), stream);
    scratch->fill_bytes(++value, stream);
    queue_copy(scratch.get(), result.get(), stream);
    result.expect(0, Bytes(size, value));
  }
  stream.synchronize();
  for (const Specimen& result : results) result.verify("a copy from a stream's own memory");
}

}  // namespace

std::vector<Check> stream_checks() {
  return {
      {"a stream keeps its order", every_kind(), stream_order},
      {"an event orders two streams", every_kind(), events_order_streams},
      {"an event tells the host", every_kind(), events_tell_the_host},
      {"blocking calls wait for queued work", every_kind(), blocking_calls_wait},
      {"memory outlives queued work", every_kind(), memory_outlives_work},
      {"allocation in a stream's order", {MemoryKind::device}, stream_ordered_allocation},
  };
}

}  // namespace tbuf::conformance
