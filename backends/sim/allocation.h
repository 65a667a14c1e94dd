#pragma once

#include <memory>
#include <optional>
#include <string>

#include "backends/sim/fork.h"
#include "backends/sim/page_guard.h"
#include "tbuf/abi/backend.h"

namespace tbuf::sim {

/// A span, as the allocation sees it.
struct Access {
  Runs runs;
  Label label;
  std::uint32_t flags = 0;
};

/// Shared or device memory, and the rules for using it. A broken rule throws `hazard` and changes
/// nothing. Thread-safe.
class Allocation {
 public:
  struct Identity {
    std::string name;
    std::uint32_t ordinal;
    Range addresses;
  };

  Allocation(Identity identity, tbuf_memory_kind kind, bool traps);

  const Identity& identity() const { return identity_; }
  void* host_pointer() const { return host_ ? host_->pointer() : nullptr; }

  /// Gives the bytes back. Wrapped addresses keep this object, and are refused from now on.
  void free();

  /// The flags are the intent of a scope or a copy, and 0 for a sync by hand.
  void sync_to_device(const Access& access);
  void sync_to_host(const Access& access);
  void prepare_write(const Access& access);
  void finish_read(const Access& access);

  /// The device's side of the first byte. It is about to read or write the runs as the flags say.
  std::uint8_t* map(const Access& access);

  void begin_use(const Access& access, const char* work);
  void end_use(const Access& access, const char* work);

  /// Takes the lock until `after_fork`, and adds a copy of the host's side to `copies`.
  void before_fork(std::shared_ptr<MemoryFile>& copies) noexcept;
  void after_fork(bool in_child, const std::shared_ptr<MemoryFile>& copies) noexcept;

 private:
  template <class Visit>
  void for_each_unsynced(const Runs& runs, const Visit& visit) const;
  template <class Visit>
  void for_each_dirty_stretch(const Runs& runs, const Visit& visit) const;
  void check_alive(const Access& access) const;
  void check_synced(const Access& access) const;
  void check_written(const Access& access) const;
  void check_not_lost(const char* reader, const Access& access) const;
  void check_not_in_use(const Runs& written, const Access& access) const;

  const Identity identity_;
  SpinLock lock_;
  bool is_freed_ = false;
  bool was_lost_in_fork_ = false;
  Mapping device_;
  Ledger ledger_;
  QueuedUses uses_;
  std::optional<HostSide> host_;
  std::unique_ptr<PageGuard> guard_;
  std::optional<ForkMembership> membership_;  ///< It comes last, so a fork sees only whole objects.
};

}  // namespace tbuf::sim
