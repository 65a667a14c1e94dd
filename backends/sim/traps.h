// The process's signal handlers, which hand each fault in a watched range of addresses to its
// owner.
#pragma once

#include <csignal>
#include <optional>

#include "backends/sim/range.h"
#include "backends/sim/report.h"

namespace tbuf::sim {

struct Fault {
  std::uint64_t offset;  ///< From the start of the watched addresses.
  bool is_load;
  Range block;    ///< All that a block copy is about to read. Empty for other instructions.
  bool can_step;  ///< Whether the page can be closed again after this one instruction.
  const void* instruction;

  /// The bytes that a load surely reads.
  Range loaded() const { return block.empty() ? Range{offset, offset + 1} : block; }
};

struct Verdict {
  bool steps = false;            ///< `after_step` is to be called.
  std::optional<Report> report;  ///< The load is a fault in the program.
};

/// These come with signals blocked, and the first two inside a handler.
class FaultListener {
 public:
  /// Opens the page.
  virtual Verdict on_fault(const Fault& fault) = 0;
  virtual void after_step(std::uint64_t offset) = 0;
  /// Opens every page, since traps no longer work.
  virtual void give_up() = 0;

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

/// False on a processor whose faults sim cannot read, and once it has given traps up.
bool traps_work();

/// Keeps the program's signal handlers from this thread while it lives. One that read a closed page
/// would wait for ever for a lock that the thread holds.
class SignalsHeld {
 public:
  SignalsHeld();
  SignalsHeld(const SignalsHeld&) = delete;
  SignalsHeld& operator=(const SignalsHeld&) = delete;
  ~SignalsHeld();

  /// Gives traps up for good, and prints why, if a fault would kill this program instead of
  /// reaching the handler. Call it without a lock that a listener takes.
  void check_that_faults_arrive() const;

 private:
  sigset_t before_;
};

}  // namespace tbuf::sim
