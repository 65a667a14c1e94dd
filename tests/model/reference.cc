// What programs give without the library: on plain arrays, and on non-coherent hardware.
#include <algorithm>

#include "tests/model/program.h"

namespace tbuf::model {
namespace {

using Memory = std::vector<Bytes>;

Memory memory_for(const Program& program) {
  Memory memory;
  for (const Allocation& buffer : program.buffers) memory.emplace_back(buffer.size);
  return memory;
}

Bytes load(const Memory& memory, const Region& region) {
  const std::uint8_t* const first = memory[region.buffer].data() + region.offset;
  return {first, first + region.size};
}

void store(Memory& memory, const Region& region, const Bytes& bytes) {
  std::ranges::copy(bytes, memory[region.buffer].data() + region.offset);
}

void apply(const Step& step, Memory& memory, Reads& reads) {
  switch (step.action) {
    case Action::raw_write:
    case Action::host_write:
    case Action::fill:
      return store(memory, step.to, bytes_of(step));
    case Action::raw_read:
    case Action::host_read:
      return reads.push_back(load(memory, step.from));
    case Action::copy:
    case Action::run: {
      Bytes bytes = load(memory, step.from);
      for (std::uint8_t& byte : bytes) byte += step.action == Action::run ? 1 : 0;
      return store(memory, step.to, bytes);
    }
    default:
      return;
  }
}

class Hardware {
 public:
  Hardware(const Program& program, bool is_late, Excuse excuse)
      : program_(program),
        is_late_(is_late),
        excuse_(excuse),
        device_(memory_for(program)),
        host_(device_),
        dirty_(device_) {}

  Reads run() {
    for (const Step& step : program_.steps) take(step);
    return reads_;
  }

 private:
  /// A step, or a wait for the first `count` entries of another stream.
  struct Entry {
    const Step* step;
    std::size_t count;
  };

  bool has_two_sides(const Region& region) const {
    return program_.buffers[region.buffer].has_two_sides();
  }

  void fetch(const Region& region) {
    if (!region.by_address) store(host_, region, load(device_, region));
  }

  void fetch_beside_writes(const Region& region) {
    constexpr std::size_t blur = 64;
    const Bytes& dirty = dirty_[region.buffer];
    for (std::size_t at = region.offset; at < region.offset + region.size; ++at) {
      const auto first = dirty.begin() + (at - std::min(at, blur));
      const auto last = dirty.begin() + std::min(dirty.size(), at + blur);
      if (dirty[at] == 0 && std::find(first, last, 1) != last) fetch({region.buffer, at, 1});
    }
  }

  void advance(int stream, std::size_t count) {
    while (done_[stream] < count) {
      const Entry entry = queues_[stream][done_[stream]++];
      if (entry.step->action == Action::wait_event) advance(entry.step->awaited, entry.count);
      apply(*entry.step, device_, reads_);
    }
  }

  bool is_all_on_cpu(const Step& work) const {
    const auto on_cpu = [&](const Region& region) {
      return region.size == 0 || program_.buffers[region.buffer].device == cpu;
    };
    return stream_devices[work.stream] == cpu && on_cpu(work.from) && on_cpu(work.to);
  }

  void await_conflicts(const Step& step, bool only_on_cpu = false) {
    for (int stream = 0; stream < std::ssize(queues_); ++stream) {
      for (std::size_t i = done_[stream]; i < queues_[stream].size(); ++i) {
        const Step& work = *queues_[stream][i].step;
        if (only_on_cpu && !is_all_on_cpu(work)) continue;
        if (work.to.overlaps(step.to) || work.to.overlaps(step.from) ||
            work.from.overlaps(step.to)) {
          advance(stream, i + 1);
        }
      }
    }
  }

  void take(const Step& step) {
    if (step.action == Action::allocate || step.action == Action::free) return;
    if (step.action == Action::synchronize)
      return advance(step.stream, queues_[step.stream].size());
    if (step.action == Action::raw_read || step.action == Action::raw_write) {
      const Region& region = step.action == Action::raw_read ? step.from : step.to;
      if (excuse_ == Excuse::host_memory && !has_two_sides(region)) await_conflicts(step);
      store(dirty_, step.to, Bytes(step.to.size, 1));
      if (excuse_ == Excuse::beside_a_store) fetch_beside_writes(step.from);
      return apply(step, has_two_sides(region) ? host_ : device_, reads_);
    }
    if (step.stream != no_stream) {
      if (excuse_ == Excuse::host_memory) await_conflicts(step, true);
      const std::size_t count = step.awaited == no_stream ? 0 : queues_[step.awaited].size();
      queues_[step.stream].push_back({&step, count});
      if (!is_late_) advance(step.stream, queues_[step.stream].size());
      return;
    }
    await_conflicts(step);
    store(dirty_, step.to, Bytes(step.to.size, 0));
    if (step.action == Action::sync_for_write) return store(device_, step.to, load(host_, step.to));
    apply(step, device_, reads_);
    if (step.action == Action::run) return;
    // A copy within the device leaves its source's host side alone.
    if (step.action != Action::copy || program_.buffers[step.to.buffer].is_plain())
      fetch(step.from);
    fetch(step.to);
  }

  const Program& program_;
  bool is_late_;
  Excuse excuse_;
  Memory device_;
  Memory host_;
  Memory dirty_;
  Reads reads_;
  std::array<std::vector<Entry>, stream_devices.size()> queues_;
  std::array<std::size_t, stream_devices.size()> done_{};
};

}  // namespace

Reads plain_reads(const Program& program) {
  Memory memory = memory_for(program);
  Reads reads;
  for (const Step& step : program.steps) apply(step, memory, reads);
  return reads;
}

bool can_go_wrong(const Program& program, const Reads& right, Excuse excuse) {
  return Hardware(program, false, excuse).run() != right ||
         Hardware(program, true, excuse).run() != right;
}

}  // namespace tbuf::model
