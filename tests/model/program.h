// A program: steps over several devices and streams, as plain data.
#pragma once

#include <tbuf/tbuf.h>

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "tests/model/view.h"

namespace tbuf::model {

using Bytes = std::vector<std::uint8_t>;

/// Work on the first device runs only when something waits for it. The last device has mirrored
/// memory and streams of its own, and takes no regions.
inline constexpr std::array device_uris{"sim?latency=600000000", "sim:1?latency=0", "cpu",
                                        "cpu?shareable=1&pool=1M", "planted?pool=1M"};
enum DeviceId : std::uint8_t { slow_sim, fast_sim, cpu, shareable_cpu, planted };
constexpr bool is_sim(DeviceId device) { return device == slow_sim || device == fast_sim; }
constexpr bool is_cpu(DeviceId device) { return device == cpu || device == shareable_cpu; }

inline constexpr std::array stream_devices{slow_sim,      slow_sim, fast_sim, cpu,
                                           shareable_cpu, planted,  planted};
inline constexpr int no_stream = -1;

struct Allocation {
  DeviceId device;
  MemoryKind kind;  ///< The kind that the device gives.
  std::size_t size;

  bool has_two_sides() const { return kind == MemoryKind::shared; }
};

enum class Action {
  nothing,
  allocate,       ///< With a stream, it allocates in that stream's order.
  import_memory,  ///< It exports `from`, and keeps the import as the route of `to`.
  drop_owner,     ///< The imports live on.
  free,
  raw_write,  ///< These two go through data().
  raw_read,
  host_write,  ///< These two are a scope, or a copy from or to the host.
  host_read,
  modify,  ///< A scope that adds 1 to each byte.
  fill,
  copy,
  run,  ///< A job that adds 1 to each byte.
  sync_for_write,
  sync_for_read,
  wait_event,
  wait_on_host,
  on_complete,
};

struct Step {
  Action action;
  Operand from{};  ///< What it reads, or fetches.
  Operand to{};    ///< What it writes, flushes, allocates or frees.
  int stream = no_stream;
  int awaited = no_stream;  ///< The stream whose event it waits for.
  std::uint32_t seed = 0;   ///< It gives the bytes to write, and picks among equivalent calls.
  bool is_guard = false;    ///< A sync or a wait that a mutant may lack.

  /// A later step, which a callback queues when the stream has come this far. For a `host_write`
  /// that is the release callback of its source.
  std::optional<std::size_t> callback{};
  /// The earlier step whose callback queues this one. Here the program waits for that callback.
  std::optional<std::size_t> trigger{};
};

struct Program {
  const Allocation& home(const Operand& operand) const { return buffers[operand.view.buffer()]; }

  std::vector<Allocation> buffers;
  std::vector<Step> steps;
};

/// The bytes that each step read, by the step's index.
using Reads = std::vector<Bytes>;

/// Whether one step writes bytes that the other uses, counting the gaps that they may take.
bool conflict(const Step& a, const Step& b);

/// The dense bytes that a fill or a write of the host stores.
Bytes bytes_of(const Step& step);

std::string to_string(const Program& program);

}  // namespace tbuf::model
