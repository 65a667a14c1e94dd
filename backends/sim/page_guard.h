#pragma once

#include <vector>

#include "backends/sim/host_side.h"
#include "backends/sim/spin_lock.h"
#include "backends/sim/traps.h"

namespace tbuf::sim {

/// Closes the host's pages that hold bytes it must not read, and judges each access to them.
/// The caller of its members holds `lock`, which a fault takes too.
class PageGuard final : FaultListener {
 public:
  PageGuard(std::uint64_t size, const HostSide& host, const Ledger& ledger, SpinLock& lock);

  /// Brings the pages of `range` into line with the ledger.
  void update(Range range);

  /// The same once the host's stores in `range` are synced.
  void update_after_sync(Range range);

  /// The same once the device has written `range`. No scope outlasts that.
  void update_after_overwrite(Range range);

  /// Keeps pages open for a scope or a copy, which is right by construction, would be slow to check
  /// and may hand them to a system call.
  void hold_open(Range range);
  void let_close(Range range);

 private:
  struct Page {
    bool is_closed = false;
    bool was_stored_to = false;  ///< It has been open, and may hold stores that are not synced.
    bool first_store_unsynced = false;
    std::uint32_t first_store = 0;  ///< Where in the page the store was that opened it.
    std::uint32_t steps = 0;        ///< Loads that were checked since the last update.
    std::uint32_t holders = 0;
  };

  bool on_fault(const Fault& fault) override;
  void after_step(std::uint64_t offset) override;

  void check_load(Range loaded) const;
  bool should_close(std::uint64_t page);
  Range bytes_of(std::uint64_t page) const;
  Range pages_of(Range bytes) const;
  void protect(Range pages, bool closed);

  std::uint64_t size_;
  const HostSide& host_;
  const Ledger& ledger_;
  SpinLock& lock_;
  std::vector<Page> pages_;
  Watch watch_;
};

}  // namespace tbuf::sim
