// The process's signal handlers, which hand each fault in a watched range of addresses to its
// owner.
#pragma once

#include <string_view>

#include "backends/sim/range.h"

namespace tbuf::sim {

struct Fault {
  std::uint64_t offset;  ///< From the start of the watched addresses.
  bool is_load;
  Range block;    ///< All that a block copy is about to read. Empty for other instructions.
  bool can_step;  ///< Whether the page can be closed again after this one instruction.
};

/// Both calls come inside a signal handler.
class FaultListener {
 public:
  /// Opens the page, or ends the process. Returns true to have `after_step` called.
  virtual bool on_fault(const Fault& fault) = 0;
  virtual void after_step(std::uint64_t offset) = 0;

 protected:
  ~FaultListener() = default;
};

/// Sends the faults in some pages to the listener while it lives. Other faults go to the handlers
/// that the process had before. Make and destroy it without holding a lock that the listener takes.
class Watch {
 public:
  Watch(const void* pages, std::uint64_t size, FaultListener& listener);
  Watch(const Watch&) = delete;
  Watch& operator=(const Watch&) = delete;
  ~Watch();

 private:
  std::uint64_t begin_;
};

/// These bracket a fork. No fault is judged in between.
void lock_traps();
void unlock_traps(bool in_child);

/// Prints the report and ends the process. Async-signal-safe.
[[noreturn]] void end_process(std::string_view report);

}  // namespace tbuf::sim
