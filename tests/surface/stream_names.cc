// A program that uses each public name for streams that release 2 added.
#include <poll.h>
#include <tbuf/tbuf.h>
#include <unistd.h>

#include <atomic>

int main() {
  using namespace tbuf;
  using namespace std::chrono_literals;
  const Device device = Device::open("sim");
  const TensorDesc desc("x", {1, 4}, DType::uint8);
  const auto runner = Runner::create(
      {{desc}, {{Op("convert", Fields().set("dtype", "float32")), {"x"}, {"y"}}}}, device);
  runner->set_name("widening");
  const Stream stream(device, "main");
  runner->get_inputs()[0]->fill_bytes(1, stream);
  const Event job = runner->event(
      runner->execute_async(runner->get_inputs(), runner->get_outputs(), stream).first);

  std::atomic<bool> succeeded = false;
  const Event::Callback note = [&](const std::exception_ptr& error) { succeeded = !error; };
  job.on_complete(note);
  pollfd done{job.descriptor(), POLLIN, 0};
  const bool is_told = poll(&done, 1, -1) == 1 && close(done.fd) == 0 && job.wait_for(0s);
  return is_told && succeeded && runner->get_inputs()[0]->sync_granularity() == 64 ? 0 : 1;
}
