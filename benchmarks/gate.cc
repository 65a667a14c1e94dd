#include "benchmarks/gate.h"

#include <tbuf/abi/op_adapter.h>

#include <condition_variable>
#include <mutex>
#include <utility>

namespace tbuf::bench {
namespace {

/// An op whose job does not end until it is let through.
struct WaitAtGate {
  static constexpr const char* name = "wait_at_gate";
  static constexpr const char* version = "1";
  static inline std::mutex mutex;
  static inline std::condition_variable opened;
  static inline bool is_open = true;

  explicit WaitAtGate(const plugin::FieldReader&) {}

  void describe_outputs(plugin::Tensors, const plugin::TensorList& outputs) {
    outputs.add(plugin::make_tensor(TBUF_UINT8, {0}));
  }

  void enqueue(const plugin::Call&) {
    std::unique_lock lock(mutex);
    opened.wait(lock, [] { return is_open; });
  }

  static void set_open(bool open) {
    const std::scoped_lock lock(mutex);
    is_open = open;
    opened.notify_all();
  }
};

}  // namespace

Gate::Gate(const Device& device) : stream_(device) {
  [[maybe_unused]] static const bool registered =
      (register_op(plugin::op_creator<WaitAtGate>()), true);
  runner_ = Runner::create({.steps = {{Op(WaitAtGate::name), {}, {"nothing"}}}}, device);
}

void Gate::hold(const Stream& stream) {
  if (!std::exchange(is_closed_, true)) {
    WaitAtGate::set_open(false);
    runner_->execute_async({}, runner_->get_outputs(), stream_);
  }
  stream.wait(stream_.record());
}

void Gate::open() {
  if (!std::exchange(is_closed_, false)) return;
  WaitAtGate::set_open(true);
  stream_.synchronize();
}

}  // namespace tbuf::bench
