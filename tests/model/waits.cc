#include "tests/model/waits.h"

#include <poll.h>
#include <unistd.h>

#include <chrono>
#include <memory>
#include <stdexcept>

#include "tests/model/program.h"

namespace tbuf::model {
namespace {

constexpr std::chrono::milliseconds patience = std::chrono::minutes(2);

void wait_to_be_called(const Event& event, bool is_delayed) {
  const auto told = std::make_shared<std::promise<void>>();
  event.on_complete([told](const std::exception_ptr& error) {
    error ? told->set_exception(error) : told->set_value();
  });
  if (is_delayed) end_delay(event);
  await_callback(told->get_future());
}

void wait_in_poll(const Event& event, bool is_delayed) {
  if (is_delayed) end_delay(event);
  pollfd watched{event.descriptor(), POLLIN, 0};
  const int ready = poll(&watched, 1, patience.count());
  close(watched.fd);
  if (ready != 1 || !event.is_complete()) throw std::runtime_error("poll saw no event complete");
}

}  // namespace

void wait_on_host(const Stream& stream, std::uint32_t choice) {
  const bool is_delayed = stream.device() == Device::open(device_uris[slow_sim]);
  switch (choice % 5) {
    case 0:
      return stream.synchronize();
    case 1:
      return stream.record().synchronize();
    case 2:
      if (!stream.record().wait_for(patience)) throw std::runtime_error("wait_for ran out of time");
      return;
    case 3:
      return wait_to_be_called(stream.record(), is_delayed);
    default:
      return wait_in_poll(stream.record(), is_delayed);
  }
}

void await_callback(std::future<void> callback) {
  if (callback.wait_for(patience) != std::future_status::ready) {
    throw std::runtime_error("a callback never ran");
  }
  callback.get();
}

void end_delay(const Event& event) { event.is_complete(); }

}  // namespace tbuf::model
