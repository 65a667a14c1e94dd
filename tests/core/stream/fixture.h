#pragma once

#include <gmock/gmock.h>

#include <thread>

#include "tests/core/runner/test_ops.h"
#include "tests/core/stream/threaded_backend.h"
#include "tests/support/refusal.h"
#include "tests/support/values.h"

namespace tbuf {

using Buffer = std::unique_ptr<TensorBuffer>;
using Bytes = std::vector<std::uint8_t>;
using Floats = std::vector<float>;
using test_ops::witness;
using threaded::controls;

inline TensorDesc bytes(std::int64_t size) { return {"bytes", {size}, DType::uint8}; }

inline Device open_device(const char* uri) {
  threaded::register_backends();
  return Device::open(uri);
}

inline void queue_copy(const Buffer& from, const Buffer& to, const Stream& stream) {
  TensorBuffer::copy_tensor_buffer(from.get(), to.get(), {}, stream);
}

/// Spins, with no call that waits for queued work, until something else has made the test true.
template <class Test>
void until(Test holds) {
  while (!holds()) std::this_thread::yield();
}

/// A flag that one thread gives, and that another waits for and takes.
class Signal {
 public:
  explicit Signal(bool is_given = false) : is_given_(is_given) {}

  void give() { is_given_ = true; }
  void take() {
    until([this] { return is_given_.exchange(false); });
  }

 private:
  std::atomic<bool> is_given_;
};

/// Keeps a stream that is a thread busy with a job until `open` is called.
class Gate {
 public:
  explicit Gate(const Stream& stream) {
    witness.may_run = false;
    set_values(*runner_->get_inputs()[0], Floats{1});
    runner_->execute_async(runner_->get_inputs(), runner_->get_outputs(), stream);
  }
  Gate(const Gate&) = delete;
  Gate& operator=(const Gate&) = delete;
  ~Gate() { open(); }

  static void open() { witness.let_run(); }

 private:
  const std::unique_ptr<Runner> runner_ =
      Runner::create(test_ops::scaling({1}), Device::open("cpu"));
};

/// Keeps any stream from finishing more work until `open` is called.
class Held {
 public:
  explicit Held(const Stream& stream) {
    if (stream.device().backend().starts_with("threaded")) {
      controls.is_paused = true;
    } else {
      gate_.emplace(stream);
    }
  }
  Held(const Held&) = delete;
  Held& operator=(const Held&) = delete;
  ~Held() { open(); }

  static void open() {
    controls.resume();
    Gate::open();
  }

 private:
  std::optional<Gate> gate_;
};

/// A test on a stream that is a thread, on the sanitizer's, and on a vendor's.
class OnEachKindOfStream : public testing::TestWithParam<const char*> {
 protected:
  Buffer create(std::int64_t size) const {
    return TensorBuffer::create(bytes(size), device_, MemoryKind::device);
  }

  const Device device_ = open_device(GetParam());
  const Stream stream_{device_};
};

inline auto each_kind_of_stream() { return testing::Values("cpu", "sim?latency=0", "threaded"); }

}  // namespace tbuf
