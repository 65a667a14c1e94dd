// The program is told when work has ended, with no further call, and not before.
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <future>

#include "tools/tbuf/conformance/hold.h"

namespace tbuf::conformance {
namespace {

void require_told(bool is_told, const Subject& subject, const char* what) {
  require(is_told, concat(what, " after ", subject.patience.count(),
                          " ms; query_event must see to it that the work gets done"));
}

bool comes_in_time(std::promise<void>& told, const Subject& subject) {
  return told.get_future().wait_for(subject.patience) == std::future_status::ready;
}

/// Queues a download on a held stream. `await(event, hold)` releases that, and waits to be told.
template <class Await>
void download_and_await(const Subject& subject, const char* when, const Await& await) {
  repeat_until_held([&](int effort) {
    const Specimen from(subject);
    const Buffer to = host_buffer(subject.device, specimen_size);
    to->fill_bytes(0);
    const Stream stream(subject.device);
    Hold hold(stream, effort);
    queue_copy(from.get(), to.get(), stream);
    const bool stood = await(stream.record(), hold);
    const auto seen = to->read<std::uint8_t>();
    require_equal({seen.begin(), seen.end()}, from.expected(), concat("a download ", when));
    return stood;
  });
}

void callback_comes(const Subject& subject) {
  download_and_await(subject, "whose callback has run", [&](const Event& event, Hold& hold) {
    const auto told = std::make_shared<std::promise<void>>();
    event.on_complete([told](const std::exception_ptr& /*error*/) { told->set_value(); });
    const bool stood = hold.release();
    require_told(comes_in_time(*told, subject), subject, "no callback has come");
    return stood;
  });
}

void descriptor_becomes_readable(const Subject& subject) {
  download_and_await(subject, "whose descriptor is readable", [&](const Event& event, Hold& hold) {
    pollfd done{event.descriptor(), POLLIN, 0};
    const std::shared_ptr<void> closer(nullptr, [&](void*) { close(done.fd); });
    const bool stood = hold.release();
    require_told(poll(&done, 1, static_cast<int>(subject.patience.count())) == 1, subject,
                 "an event's descriptor is not readable");
    return stood;
  });
}

void frames_come_back(const Subject& subject) {
  Specimen to(subject);
  Bytes frame = to.expect_new({0, specimen_size});
  std::promise<void> released;
  // As a camera would, the frame's owner overwrites it as soon as it is back.
  const auto reuse = [&] {
    std::ranges::fill(frame, 0);
    released.set_value();
  };
  const Stream stream(subject.device);
  Hold hold(stream);
  queue_copy(TensorBuffer::wrap_host(bytes_desc(specimen_size), frame.data(), reuse).get(),
             to.get(), stream);
  hold.release();
  require_told(comes_in_time(released, subject), subject, "a wrapped frame has not come back");
  stream.synchronize();
  to.verify("an upload whose frame was reused as soon as it came back");
}

}  // namespace

std::vector<Check> completion_checks() {
  const std::vector kinds{MemoryKind::device};
  return {
      {"a callback comes when the work has ended", kinds, callback_comes},
      {"a descriptor is readable when the work has ended", kinds, descriptor_becomes_readable},
      {"wrapped memory comes back when its work has ended", kinds, frames_come_back},
  };
}

}  // namespace tbuf::conformance
