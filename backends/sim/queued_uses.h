#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>

#include "backends/sim/ledger.h"
#include "backends/sim/runs_map.h"

namespace tbuf::sim {

/// The queued work that uses an allocation. Uses of the same bytes share one entry, so a backlog
/// does not slow a search. Searching allocates nothing.
class QueuedUses {
 public:
  /// What a search finds. It is good until the next `remove`.
  struct Use {
    const Runs* runs;
    bool writes;
    const Label* label;
    const std::string* work;
  };

  void add(const Runs& runs, bool writes, const Label& label, const char* work);
  void remove(const Runs& runs, bool writes, const Label& label, const char* work);

  /// Whether any work uses, or writes, an aligned block that holds one of these bytes.
  bool is_used(const Runs& runs, std::uint64_t block = 1) const;
  bool is_written(const Runs& runs, std::uint64_t block = 1) const;

  /// The oldest such use. These look at every one that there is, so they are for reports.
  std::optional<Use> find_use(const Runs& runs) const;
  std::optional<Use> find_writer(const Runs& runs, std::uint64_t block = 1) const;

 private:
  /// For the name of a piece of work and its tensor, the place in the order of queueing.
  using Users = std::multimap<std::pair<std::string, Label>, std::uint64_t>;

  std::optional<Use> find_oldest(const Runs& runs, std::uint64_t block, bool only_writers) const;

  RunsMap<Users> readers_;
  RunsMap<Users> writers_;
  std::uint64_t added_ = 0;
};

}  // namespace tbuf::sim
