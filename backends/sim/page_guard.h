#pragma once

#include <pthread.h>

#include <vector>

#include "backends/sim/host_side.h"
#include "backends/sim/queued_uses.h"
#include "backends/sim/spin_lock.h"
#include "backends/sim/traps.h"

namespace tbuf::sim {

/// Closes the host's pages that hold bytes it must not read, and judges each access to them.
/// The caller of its members holds `lock`, which a fault takes too.
class PageGuard final : FaultListener {
 public:
  PageGuard(std::uint64_t size, const HostSide& host, const Ledger& ledger, const QueuedUses& uses,
            SpinLock& lock);

  /// Brings the pages of `runs` into line with the ledger and the queued uses.
  void update(const Runs& runs);

  /// The same once the host's stores in `runs` are synced.
  void update_after_sync(const Runs& runs);

  /// The same once the device has written `runs`. No scope on those bytes outlasts that.
  void update_after_overwrite(const Runs& runs);

  /// Keeps pages open for a scope or a copy, which is right by construction, would be slow to check
  /// and may hand them to a system call. `let_close` takes the same runs. Update after either.
  void hold_open(const Runs& runs);
  void let_close(const Runs& runs);

  /// Closes again the pages that were closed before the host's side was mapped anew.
  void restore();

 private:
  struct Page {
    bool is_closed = false;
    bool has_seen_stores = false;    ///< Some of its bits in `stores_` are set.
    bool has_unseen_stores = false;  ///< It has been open, and may hold others that are not synced.
    pthread_t storer{};              ///< The thread of the seen stores.
    std::uint32_t load_steps = 0;    ///< Since the last update.

    /// Where seen stores have changed the poison, it no longer shows that there were others.
    void was_open() { has_unseen_stores |= !has_seen_stores; }
  };

  bool on_fault(const Fault& fault) override;
  void after_step(std::uint64_t offset) override;

  void check_load(Range loaded) const;
  void note_store(std::uint64_t offset);
  bool has_store_at(std::uint64_t offset) const;
  bool has_store_in(Range range) const;
  bool is_untouched(std::uint64_t offset, Range run) const;
  bool has_untouched(Range part) const;
  bool should_close(std::uint64_t page);
  Range bytes_of(std::uint64_t page) const;
  Range pages_of(Range bytes) const;
  template <class Visit>
  void for_each_page(const Runs& runs, const Visit& visit);
  template <class Closes>
  void protect_each(Range pages, const Closes& closes);
  void protect(Range pages, bool closed);

  std::uint64_t size_;
  const HostSide& host_;
  const Ledger& ledger_;
  const QueuedUses& uses_;
  SpinLock& lock_;
  RunsMap<std::uint32_t> scopes_;  ///< How many scopes and copies hold each set of runs open.
  std::vector<Page> pages_;
  Mapping stores_;  ///< A bit for each byte at which an unsynced store was seen to begin.
  std::uint32_t store_steps_ = 0;
  Watch watch_;
};

}  // namespace tbuf::sim
