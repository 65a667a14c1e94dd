// Random programs over several devices and streams, which are right by construction.
#pragma once

#include <tbuf/tbuf.h>

#include <array>
#include <cstdint>
#include <string>
#include <vector>

namespace tbuf::model {

using Bytes = std::vector<std::uint8_t>;

inline constexpr std::array device_uris{"sim?latency=600000000", "sim:1?latency=0", "cpu"};
inline constexpr int cpu = 2;
inline constexpr std::array stream_devices{0, 0, 1, cpu};
inline constexpr int no_stream = -1;
/// The bytes that a job takes and gives. It adds 1 to each.
inline constexpr std::size_t job_size = 40;

struct Allocation {
  int device;
  MemoryKind kind;
  std::size_t size;

  /// Host memory has one side, and needs no sync.
  bool is_plain() const { return device == cpu || kind == MemoryKind::host; }
  bool has_two_sides() const { return !is_plain() && kind == MemoryKind::shared; }
};

struct Region {
  std::size_t buffer = 0;
  std::size_t offset = 0;
  std::size_t size = 0;
  bool by_address = false;  ///< Reached through wrap_device, and otherwise through a view.

  bool overlaps(const Region& other) const {
    return buffer == other.buffer && offset < other.offset + other.size &&
           other.offset < offset + size;
  }

  Region widened(std::size_t block) const {
    const std::size_t begin = offset / block * block;
    return {buffer, begin, size == 0 ? 0 : (offset + size + block - 1) / block * block - begin};
  }
};

enum class Action {
  allocate,
  free,
  raw_write,
  raw_read,
  host_write,
  host_read,
  fill,
  copy,
  run,
  sync_for_write,
  sync_for_read,
  wait_event,
  synchronize,
};

struct Step {
  Action action;
  Region from{};  ///< What it reads, or fetches.
  Region to{};    ///< What it writes, flushes, allocates or frees.
  int stream = no_stream;
  int awaited = no_stream;  ///< The stream whose event it waits for.
  std::uint32_t seed = 0;   ///< Of the bytes that it writes. If odd, a host access is a scope.
  bool is_guard = false;    ///< A sync or a wait that a mutant may lack.
};

struct Program {
  std::vector<Allocation> buffers;
  std::vector<Step> steps;
};

Program generate(std::uint32_t seed);

Bytes bytes_of(const Step& step);
std::string to_string(const Program& program);

/// What a program's reads gave, in order.
using Reads = std::vector<Bytes>;

/// Runs it with the library.
Reads execute(const Program& program);

/// Runs it on one array for each buffer, a step at a time.
Reads plain_reads(const Program& program);

/// What docs/sanitizer.md says that sim may miss.
enum class Excuse {
  none,
  host_memory,    ///< An early raw access to it, or a race with cpu's work on cpu's memory.
  beside_a_store  ///< A stale read within 64 bytes of an unsynced raw write.
};

/// Whether it reads anything else on some legal hardware, where syncs are DMA and queued work runs
/// at once or as late as it can. The faults that `excuse` names do no harm there.
bool can_go_wrong(const Program& program, const Reads& right, Excuse excuse = Excuse::none);

}  // namespace tbuf::model
