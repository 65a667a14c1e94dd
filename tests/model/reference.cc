#include "tests/model/reference.h"

#include <algorithm>

namespace tbuf::model {
namespace {

/// The bytes of all of a program's buffers, by address.
Bytes memory_for(const Program& program) { return Bytes(program.buffers.size() * buffer_pitch); }

/// Copies `count` half bytes. The low half of a byte comes first.
void copy_halves(const Bytes& from, std::size_t source, Bytes& to, std::size_t target,
                 std::size_t count) {
  if ((source | target | count) % 2 == 0) {
    std::copy_n(&from[source / 2], count / 2, &to[target / 2]);
    return;
  }
  for (; count > 0; --count, ++source, ++target) {
    const unsigned half = from[source / 2] >> source % 2 * 4 & 0xFU;
    std::uint8_t& byte = to[target / 2];
    byte = target % 2 == 0 ? (byte & 0xF0U) | half : (byte & 0x0FU) | half << 4;
  }
}

Bytes load(const Bytes& memory, const Operand& operand) {
  Bytes dense(operand.size * operand.dense_ranges.size());
  std::size_t done = 0;
  for (const Range run : operand.runs) {
    copy_halves(memory, run.begin, dense, done, run.size());
    done += run.size();
  }
  return dense;
}

void store(Bytes& memory, const Operand& operand, const Bytes& dense) {
  std::size_t done = 0;
  for (const Range run : operand.runs) {
    copy_halves(dense, done, memory, run.begin, run.size());
    done += run.size();
  }
}

void apply(const Step& step, Bytes& memory, Bytes& read) {
  switch (step.action) {
    case Action::raw_write:
    case Action::host_write:
    case Action::fill:
      return store(memory, step.to, bytes_of(step));
    case Action::raw_read:
    case Action::host_read:
      read = load(memory, step.from);
      return;
    case Action::copy:
      return store(memory, step.to, load(memory, step.from));
    case Action::modify:
    case Action::run: {
      Bytes bytes = load(memory, step.from);
      for (std::uint8_t& byte : bytes) ++byte;
      return store(memory, step.to, bytes);
    }
    default:
      return;
  }
}

template <class Visit>
void for_each_byte(const Footprint& bytes, Visit visit) {
  for (const Range range : bytes.ranges()) {
    for (std::size_t at = range.begin; at < range.end; ++at) visit(at);
  }
}

/// Where the library has a choice, as whether to fetch or wait for a view's gaps, this takes the
/// one that forgives the program. So what goes wrong here is a fault whatever the library chooses.
class Hardware {
 public:
  Hardware(const Program& program, bool is_late, Excuse excuse)
      : program_(program),
        is_late_(is_late),
        excuse_(excuse),
        device_(memory_for(program)),
        host_(device_),
        dirty_(device_),
        reads_(program.steps.size()),
        has_run_(program.steps.size()),
        positions_(program.steps.size()) {}

  Reads run() {
    for (std::size_t index = 0; index < program_.steps.size(); ++index) take(index);
    for (int stream = 0; stream < std::ssize(queues_); ++stream) drain(stream);
    return reads_;
  }

 private:
  struct Entry {
    std::size_t index;
    std::size_t awaited_count;  ///< For a wait, how many entries of the other stream it covers.
  };

  void advance(int stream, std::size_t count) {
    while (done_[stream] < count) {
      const Entry entry = queues_[stream][done_[stream]++];
      const Step& step = program_.steps[entry.index];
      if (step.action == Action::wait_event) advance(step.awaited, entry.awaited_count);
      if (!has_run_[entry.index]) apply(step, device_, reads_[entry.index]);
      has_run_[entry.index] = true;
    }
  }

  void drain(int stream) { advance(stream, queues_[stream].size()); }

  bool involves_sim(const Step& work) const {
    const auto on_sim = [&](const Operand& operand) {
      return !operand.empty() && is_sim(program_.home(operand).device);
    };
    return is_sim(stream_devices[work.stream]) || on_sim(work.from) || on_sim(work.to);
  }

  void await_conflicts(const Step& step, bool only_without_sim = false) {
    for (int stream = 0; stream < std::ssize(queues_); ++stream) {
      for (std::size_t i = done_[stream]; i < queues_[stream].size(); ++i) {
        const Step& work = program_.steps[queues_[stream][i].index];
        if (conflict(work, step) && !(only_without_sim && involves_sim(work))) {
          advance(stream, i + 1);
        }
      }
    }
  }

  /// Brings the host's side up to date, except where the host has stored.
  void refresh(const Operand& operand) {
    if (operand.view.route == Route::address) return;
    for_each_byte(operand.claim, [&](std::size_t at) {
      if (dirty_[at] == 0) host_[at] = device_[at];
    });
  }

  void refresh_beside_stores(const Operand& operand) {
    for_each_byte(operand.bytes, [&](std::size_t at) {
      const std::uint8_t* const first = &dirty_[at - std::min(at, line_size)];
      const std::uint8_t* const last = &dirty_[at + line_size];
      if (dirty_[at] == 0 && std::find(first, last, 1) != last) host_[at] = device_[at];
    });
  }

  void access_raw(const Step& step, Bytes& read) {
    const Allocation& home = program_.home(step.to.empty() ? step.from : step.to);
    if (excuse_ >= Excuse::others_memory && !is_sim(home.device)) await_conflicts(step);
    if (excuse_ >= Excuse::beside_a_store) refresh_beside_stores(step.from);
    for_each_byte(step.to.bytes, [&](std::size_t at) { dirty_[at] = 1; });
    apply(step, home.has_two_sides() ? host_ : device_, read);
  }

  void sync(const Step& step) {
    await_conflicts(step);
    for_each_byte(step.to.bytes, [&](std::size_t at) {
      device_[at] = host_[at];
      dirty_[at] = 0;
    });
    for_each_byte(step.from.bytes, [&](std::size_t at) { host_[at] = device_[at]; });
  }

  /// Whether a copy surely stays on sim's device side, and so does not fetch its source.
  bool is_direct_copy(const Step& step) const {
    const auto is_simple = [&](const Operand& operand) {
      const Allocation& home = program_.home(operand);
      return is_sim(home.device) && home.kind != MemoryKind::host && operand.view.is_dense() &&
             operand.view.bits >= 8 && !operand.view.lies_apart();
    };
    return step.action == Action::copy && is_simple(step.from) && is_simple(step.to) &&
           !step.from.bytes.overlaps(step.to.bytes);
  }

  void call(const Step& step, Bytes& read) {
    await_conflicts(step);
    apply(step, device_, read);
    if (step.action == Action::run) return;
    for_each_byte(step.to.bytes, [&](std::size_t at) { dirty_[at] = 0; });
    if (!is_direct_copy(step)) refresh(step.from);
    refresh(step.to);
  }

  void queue(std::size_t index) {
    const Step& step = program_.steps[index];
    if (step.trigger) advance(program_.steps[*step.trigger].stream, positions_[*step.trigger]);
    if (excuse_ >= Excuse::others_memory) await_conflicts(step, true);
    const std::size_t count = step.awaited == no_stream ? 0 : queues_[step.awaited].size();
    queues_[step.stream].push_back({index, count});
    positions_[index] = queues_[step.stream].size();
    if (!is_late_) drain(step.stream);
    // The callback runs at once. Its step is queued again in its own place, for calls to wait for.
    if (step.callback && excuse_ >= Excuse::after_a_callback) queue(*step.callback);
  }

  void take(std::size_t index) {
    const Step& step = program_.steps[index];
    switch (step.action) {
      case Action::nothing:
      case Action::allocate:
      case Action::import_memory:
      case Action::drop_owner:
      case Action::free:
        return;
      case Action::raw_read:
      case Action::raw_write:
        return access_raw(step, reads_[index]);
      case Action::sync_for_write:
      case Action::sync_for_read:
        return sync(step);
      case Action::wait_on_host:
        return drain(step.stream);
      default:
        return step.stream == no_stream ? call(step, reads_[index]) : queue(index);
    }
  }

  const Program& program_;
  bool is_late_;
  Excuse excuse_;
  Bytes device_;
  Bytes host_;
  Bytes dirty_;
  Reads reads_;
  std::vector<bool> has_run_;
  std::vector<std::size_t> positions_;  ///< By step: its stream's length once it was queued.
  std::array<std::vector<Entry>, stream_devices.size()> queues_;
  std::array<std::size_t, stream_devices.size()> done_{};
};

}  // namespace

Reads plain_reads(const Program& program) {
  Bytes memory = memory_for(program);
  Reads reads;
  for (const Step& step : program.steps) apply(step, memory, reads.emplace_back());
  return reads;
}

bool can_go_wrong(const Program& program, const Reads& right, Excuse excuse) {
  return Hardware(program, false, excuse).run() != right ||
         Hardware(program, true, excuse).run() != right;
}

}  // namespace tbuf::model
