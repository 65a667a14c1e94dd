#include <algorithm>
#include <random>

#include "tbuf/abi/failure.h"
#include "tests/model/program.h"

namespace tbuf::model {
namespace {

constexpr std::size_t line_size = 64;
constexpr int action_count = 30;

/// Adds random actions, each behind the syncs and waits that the documented rules ask for.
class Generator {
 public:
  explicit Generator(std::uint32_t seed) : random_(seed) {}

  Program generate() {
    for (int i = 0; i < 3; ++i) allocate();
    for (int i = 0; i < action_count; ++i) act();
    for (const std::size_t buffer : live_) library_step({Action::host_read, whole(buffer)});
    return std::move(program_);
  }

 private:
  using Clock = std::array<std::size_t, stream_devices.size()>;

  struct Queued {
    Step step;
    std::size_t number;  ///< On its stream, from 1.
  };

  std::size_t below(std::size_t limit) { return random_() % limit; }
  int any_stream() { return static_cast<int>(below(stream_devices.size())); }
  int maybe_stream() { return below(3) == 0 ? no_stream : any_stream(); }
  const Allocation& home(const Region& region) const { return program_.buffers[region.buffer]; }
  Region whole(std::size_t buffer) const { return {buffer, 0, program_.buffers[buffer].size}; }

  Region any_region(std::size_t size = 0) {
    const std::size_t buffer = live_[below(live_.size())];
    const Allocation& allocation = program_.buffers[buffer];
    if (size == 0) size = 1 + below(below(4) == 0 ? allocation.size : 100);
    size = std::min(size, allocation.size);
    return {buffer, below(allocation.size - size + 1), size,
            !allocation.is_plain() && below(5) == 0};
  }

  void allocate() {
    constexpr std::array kinds{MemoryKind::shared, MemoryKind::shared, MemoryKind::shared,
                               MemoryKind::shared, MemoryKind::device, MemoryKind::host};
    constexpr std::array devices{0, 0, 0, 0, 1, 1, cpu};
    const std::size_t buffer = program_.buffers.size();
    program_.buffers.push_back({devices[below(devices.size())], kinds[below(kinds.size())],
                                job_size + below(below(4) == 0 ? 9000 : 300)});
    stale_.emplace_back(program_.buffers.back().size, false);
    live_.push_back(buffer);
    add({Action::allocate, {}, whole(buffer)});
    if (program_.buffers.back().kind != MemoryKind::device && below(2) == 0) {
      raw_step({Action::raw_write, {}, whole(buffer)});
    } else {
      library_step({Action::fill, {}, whole(buffer), maybe_stream()});
    }
  }

  void free() {
    const std::size_t buffer = live_[below(live_.size())];
    const auto wraps = [&](const Step& step) {
      return (step.from.by_address && step.from.buffer == buffer) ||
             (step.to.by_address && step.to.buffer == buffer);
    };
    // An owner must outlive the work on its addresses. Its own work keeps it alive.
    if (std::ranges::any_of(program_.steps, wraps)) {
      for (int stream = 0; stream < std::ssize(clocks_); ++stream) synchronize(stream, false);
    }
    std::erase(live_, buffer);
    std::erase_if(dirty_, [&](const Region& region) { return region.buffer == buffer; });
    add({Action::free, {}, whole(buffer)});
  }

  void act() {
    const std::size_t choice = below(20);
    Region region = any_region();
    if (choice < 8) {
      region.by_address = false;
      if (home(region).kind == MemoryKind::device) return;
      if (choice < 4) return raw_step({Action::raw_write, {}, region});
      region.size = std::min<std::size_t>(region.size, 150);
      return raw_step({Action::raw_read, region});
    }
    if (choice < 9) return library_step({Action::host_write, {}, region});
    if (choice < 10) return library_step({Action::host_read, region});
    if (choice < 12) return library_step({Action::fill, {}, region, maybe_stream()});
    if (choice < 19) return choice < 16 ? copy(region) : run();
    free();
    allocate();
  }

  void copy(Region from) {
    const Region to = any_region(from.size);
    from.size = to.size;
    if (!from.overlaps(to)) library_step({Action::copy, from, to, maybe_stream()});
  }

  void run() {
    const Region from = any_region(job_size);
    const Region to = any_region(job_size);
    const int device = home(from).device;
    if (from.overlaps(to) || home(to).device != device) return;
    int stream = maybe_stream();
    while (stream != no_stream && stream_devices[stream] != device) stream = any_stream();
    library_step({Action::run, from, to, stream});
  }

  void add(Step step) {
    step.seed = random_();
    program_.steps.push_back(step);
  }

  void synchronize(int stream, bool is_guard) {
    add({.action = Action::synchronize, .stream = stream, .is_guard = is_guard});
    std::erase_if(queued_, [&](const Queued& work) {
      return work.number <= clocks_[stream][work.step.stream];
    });
  }

  /// Orders what comes next on `stream`, or on the host, behind the queued work that `conflicts`.
  template <class Conflicts>
  void order(int stream, bool is_guard, const Conflicts& conflicts) {
    const auto is_loose = [&](const Queued& work) {
      return conflicts(work.step) &&
             (stream == no_stream || clocks_[stream][work.step.stream] < work.number);
    };
    for (auto work = std::ranges::find_if(queued_, is_loose); work != queued_.end();
         work = std::ranges::find_if(queued_, is_loose)) {
      const int other = work->step.stream;
      if (stream == no_stream || below(4) == 0) {
        synchronize(other, is_guard);
        continue;
      }
      add({.action = Action::wait_event, .stream = stream, .awaited = other, .is_guard = is_guard});
      std::ranges::transform(clocks_[stream], clocks_[other], clocks_[stream].begin(),
                             std::ranges::max);
    }
  }

  /// The host and the device must not write one line at the same time.
  void free_lines(const Region& written) {
    if (!home(written).has_two_sides()) return;
    order(no_stream, false, [&](const Step& work) {
      return work.to.overlaps(written.widened(line_size)) && !work.to.overlaps(written);
    });
  }

  void flush(const Region& touched) {
    std::erase_if(dirty_, [&](const Region& region) {
      if (!region.overlaps(touched)) return false;
      add({.action = Action::sync_for_write, .to = region, .is_guard = true});
      return true;
    });
  }

  void set_stale(const Region& region, bool stale) {
    std::fill_n(stale_[region.buffer].begin() + region.offset, region.size, stale);
  }

  void fetch(const Region& region) {
    const auto first = stale_[region.buffer].begin() + region.offset;
    if (std::find(first, first + region.size, true) == first + region.size) return;
    const Region fetched = below(4) == 0 ? whole(region.buffer) : region;
    flush(fetched);
    add({.action = Action::sync_for_read, .from = fetched, .is_guard = true});
    set_stale(fetched, false);
  }

  void raw_step(const Step& step) {
    const bool writes = step.action == Action::raw_write;
    const Region& region = writes ? step.to : step.from;
    const bool has_two_sides = home(region).has_two_sides();
    order(no_stream, true, [&](const Step& work) {
      return work.to.overlaps(region) || (writes && work.from.overlaps(region));
    });
    if (writes) {
      free_lines(region);
      set_stale(region, false);
      if (has_two_sides) dirty_.push_back(region);
    } else if (has_two_sides) {
      fetch(region);
    }
    add(step);
  }

  void library_step(const Step& step) {
    flush(step.from);
    flush(step.to.widened(line_size));
    if (step.stream == no_stream) {
      // The call itself waits for the work on its own bytes.
      if (step.to.size > 0) free_lines(step.to);
    } else {
      order(step.stream, true, [&](const Step& work) {
        return work.to.overlaps(step.to) || work.to.overlaps(step.from) ||
               work.from.overlaps(step.to);
      });
      queued_.push_back({step, ++clocks_[step.stream][step.stream]});
    }
    if (step.to.size > 0) {
      set_stale(step.to,
                step.stream != no_stream || step.to.by_address || step.action == Action::run);
    }
    add(step);
  }

  std::mt19937 random_;
  Program program_;
  std::vector<std::size_t> live_;
  std::vector<std::vector<bool>> stale_;
  std::vector<Region> dirty_;
  std::vector<Queued> queued_;
  std::array<Clock, stream_devices.size()> clocks_{};
};

}  // namespace

Program generate(std::uint32_t seed) { return Generator(seed).generate(); }

Bytes bytes_of(const Step& step) {
  Bytes bytes(step.to.size, static_cast<std::uint8_t>(step.seed));
  if (step.action == Action::fill) return bytes;
  std::minstd_rand random(step.seed);
  for (std::uint8_t& byte : bytes) byte = static_cast<std::uint8_t>(random() >> 8);
  return bytes;
}

std::string to_string(const Program& program) {
  using plugin::concat;
  constexpr std::array names{
      "allocate", "free", "raw_write",      "raw_read",      "host_write", "host_read",  "fill",
      "copy",     "run",  "sync_for_write", "sync_for_read", "wait_event", "synchronize"};
  const auto describe = [](const char* role, const Region& region) {
    if (region.size == 0) return std::string();
    return concat(role, region.by_address ? "&b" : "b", region.buffer, "[", region.offset, ", ",
                  region.offset + region.size, ")");
  };
  std::string text;
  for (std::size_t i = 0; i < program.steps.size(); ++i) {
    const Step& step = program.steps[i];
    text += concat(i, ": ", names[static_cast<int>(step.action)], describe(" from ", step.from),
                   describe(" to ", step.to));
    if (step.stream != no_stream) text += concat(" on stream ", step.stream);
    if (step.awaited != no_stream) text += concat(" for stream ", step.awaited);
    if (step.action == Action::allocate) {
      const Allocation& allocation = program.buffers[step.to.buffer];
      text += concat(" of kind ", static_cast<int>(allocation.kind), " on ",
                     device_uris[allocation.device]);
    }
    text += '\n';
  }
  return text;
}

}  // namespace tbuf::model
