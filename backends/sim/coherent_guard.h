#pragma once

#include <optional>
#include <vector>

#include "backends/sim/guard.h"

namespace tbuf::sim {

/// Guards memory that has one side, and so no poison to tell by. It closes the pages that queued
/// work writes, and those that are stale. If the memory needs syncs, it also sees each page's first
/// store since the last one.
class CoherentGuard final : public Guard {
 public:
  CoherentGuard(std::uint8_t* first_page, std::uint64_t size, Books& books, bool needs_syncs);

  void update(const Runs& runs) override;

  /// As `update`, once the host's stores in `runs` are synced or overwritten.
  void update_after_sync(const Runs& runs);

  /// A byte of `runs` that the host has stored to since then. May be empty.
  Range find_store(const Runs& runs) const;

 private:
  struct Page {
    std::optional<std::uint64_t> first_store;
    std::uint32_t steps = 0;  ///< Since the last update.
  };

  Verdict on_fault(const Fault& fault) override;
  void after_step(std::uint64_t offset) override;

  std::optional<Report> check_load(std::uint64_t page, Range loaded) const;
  bool is_closed_by(const Runs& written, Range bytes) const;
  Protection protection_for(std::uint64_t page, Sights sights) const;

  const bool needs_syncs_;
  std::vector<Page> pages_;
};

}  // namespace tbuf::sim
