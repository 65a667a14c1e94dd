#include <array>

#include "tests/model/loop.h"

namespace tbuf::model {
namespace {

/// Follows which frame each side of each manager holds.
class LoopHardware {
 public:
  explicit LoopHardware(bool is_late) : is_late_(is_late) {}

  bool reads_right(const Loop& loop) {
    for (const LoopStep& step : loop.steps) {
      if (step.stream == no_stream) {
        if (loop.uses_scopes) await_transfers(step);
        apply(step);
        continue;
      }
      queues_[step.stream].push_back({step, queues_[1 - step.stream].size()});
      if (!is_late_ || step.call == LoopStep::Call::wait_on_host) {
        advance(step.stream, queues_[step.stream].size());
      }
    }
    return is_right_;
  }

 private:
  struct Sides {
    int hosts_input = -1;
    int devices_input = -1;
    int devices_output = -1;
    int hosts_output = -1;
  };

  struct Queued {
    LoopStep step;
    std::size_t others_length;  ///< That of the other stream, when this was queued.
  };

  void advance(int stream, std::size_t count) {
    while (done_[stream] < count) {
      const auto& [step, others_length] = queues_[stream][done_[stream]++];
      if (step.call == LoopStep::Call::wait_event) advance(1 - stream, others_length);
      apply(step);
    }
  }

  /// A scope waits by itself for the queued work on its bytes.
  void await_transfers(const LoopStep& scope) {
    using enum LoopStep::Call;
    for (const int stream : {0, 1}) {
      for (std::size_t i = 0; i < queues_[stream].size(); ++i) {
        const LoopStep& work = queues_[stream][i].step;
        const bool conflicts = work.call == (scope.call == write ? upload : download);
        if (conflicts && work.manager == scope.manager) advance(stream, i + 1);
      }
    }
  }

  void apply(const LoopStep& step) {
    using enum LoopStep::Call;
    Sides& sides = managers_[step.manager];
    if (step.call == write) sides.hosts_input = step.frame;
    if (step.call == upload) sides.devices_input = sides.hosts_input;
    if (step.call == job) sides.devices_output = sides.devices_input;
    if (step.call == download) sides.hosts_output = sides.devices_output;
    if (step.call == read && sides.hosts_output != step.frame) is_right_ = false;
  }

  const bool is_late_;
  bool is_right_ = true;
  std::array<Sides, 2> managers_;
  std::array<std::vector<Queued>, 2> queues_;
  std::array<std::size_t, 2> done_{};
};

}  // namespace

bool can_go_wrong(const Loop& loop) {
  return !LoopHardware(false).reads_right(loop) || !LoopHardware(true).reads_right(loop);
}

}  // namespace tbuf::model
