#pragma once

#include <list>
#include <optional>
#include <utility>

#include "backends/sim/queued_uses.h"
#include "backends/sim/spin_lock.h"
#include "backends/sim/traps.h"

namespace tbuf::sim {

/// What an allocation knows, and its guard goes by. `lock` guards all else, and the guard too.
class Books {
 public:
  explicit Books(std::uint64_t size) : ledger(size) {}

  /// Notes that the device writes these bytes, for the work or the call that this thread is in.
  void note_write(const Runs& runs);
  /// Where the latest such write to any of these bytes came from. Null if that is too long ago.
  OriginRef writer_of(Range bytes) const;

  /// Notes where a trapped store came from, if it is the first to meet queued work.
  void note_store(const Fault& fault);
  bool has_early_store() const { return early_store_.has_value(); }
  /// These give that store once: where it came from, or a whole report. Either may be empty.
  OriginRef take_store_origin();
  std::optional<Report> take_early_store();

  /// Says that the host reads a stale run.
  Report against_stale_load(const Ledger::Run& run) const;

  SpinLock lock;
  Ledger ledger;
  QueuedUses uses;

 private:
  struct EarlyStore {
    std::uint64_t offset;
    detail::CallStack stack;
  };

  std::list<std::pair<Runs, OriginRef>> recent_writes_;  // The latest comes first.
  std::optional<EarlyStore> early_store_;
};

}  // namespace tbuf::sim
