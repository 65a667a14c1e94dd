#pragma once

#include <pthread.h>

#include <optional>
#include <vector>

#include "backends/sim/guard.h"
#include "backends/sim/host_side.h"

namespace tbuf::sim {

/// Closes the pages of a host side that hold bytes which the host must not read.
class MirrorGuard final : public Guard {
 public:
  MirrorGuard(std::uint64_t size, const HostSide& host, Books& books);

  void update(const Runs& runs) override;
  void hold_open(const Runs& runs) override;

  /// As `update`, once queued work is to write `runs`, in which the host has changed nothing.
  void update_for_writer(const Runs& runs);

  /// As `update`, once the host's stores in `runs` are synced.
  void update_after_sync(const Runs& runs);

  /// As `update`, once the device has written `runs`, in which the host had changed nothing.
  void update_after_overwrite(const Runs& runs);

  /// These bracket the core's writing through the unguarded mapping. Meanwhile the contents of
  /// those pages tell nothing, and another thread must not look at them.
  void begin_filling(const Runs& runs) { ++fillings_[runs]; }
  void end_filling(const Runs& runs);

  /// Whether these bytes have stayed closed since work was to write them, and so hold no store.
  bool is_sealed(const Runs& runs) const;

 private:
  struct Page {
    bool has_seen_stores = false;    ///< Some of its bits in `stores_` are set.
    bool has_unseen_stores = false;  ///< It has been open, and may hold others that are not synced.
    pthread_t storer{};              ///< The thread of the seen stores.
    std::uint32_t load_steps = 0;    ///< Since the last update.

    /// Where seen stores have changed the poison, it no longer shows that there were others.
    void was_open() { has_unseen_stores |= !has_seen_stores; }
  };

  struct Seal {
    Runs runs;
    std::uint64_t opening_count;
  };

  Verdict on_fault(const Fault& fault) override;
  void after_step(std::uint64_t offset) override;

  std::optional<Report> check_load(Range loaded) const;
  void note_store(std::uint64_t offset);
  bool has_store_at(std::uint64_t offset) const;
  bool has_store_in(Range range) const;
  bool is_untouched(std::uint64_t offset, Range run) const;
  bool has_untouched(Range part) const;
  bool should_close(std::uint64_t page, Sights sights, bool is_surely_unreadable);
  void update(const Runs& runs, bool is_surely_unreadable);
  void forget_stores(const Runs& runs);

  const HostSide& host_;
  std::vector<Page> pages_;
  std::uint8_t* const
      stores_;  ///< A bit for each byte at which an unsynced store was seen to begin.
  std::uint32_t store_steps_ = 0;
  std::optional<Seal> seal_;
  RunsMap<std::uint32_t> fillings_;
};

}  // namespace tbuf::sim
