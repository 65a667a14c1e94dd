#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>

#include "backends/sim/ledger.h"
#include "backends/sim/report.h"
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
    const OriginRef* origin;

    /// Says that the host writes some of its bytes too early.
    Report against_store(const Runs& written) const;
    /// Says the same of a load. `remedy` is what must follow the wait.
    Report against_load(Range loaded, const char* remedy) const;
  };

  void add(const Runs& runs, bool writes, const Label& label, const char* work);
  void remove(const Runs& runs, bool writes, const Label& label, const char* work);

  bool is_used(const Runs& runs) const;
  /// Whether any work writes an aligned block that holds one of these bytes.
  bool is_written(const Runs& runs, std::uint64_t block = 1) const;

  /// Whether any work reads just these runs.
  bool has_reader_of(const Runs& runs) { return readers_.find(runs) != nullptr; }

  /// Whether `accept(runs)` holds for any work that writes one of these bytes.
  template <class Accept>
  bool any_writer(const Runs& runs, const Accept& accept) const {
    return writers_.any_near(runs, 1, [&](const Runs& used, const Users&) { return accept(used); });
  }

  /// The oldest such use. These look at every one that there is, so they are for reports.
  std::optional<Use> find_use(const Runs& runs) const;
  std::optional<Use> find_writer(const Runs& runs, std::uint64_t block = 1) const;

 private:
  struct Queueing {
    std::uint64_t place;  ///< In the order of all uses.
    OriginRef origin;
  };
  /// The key is the name of a piece of work, and its tensor.
  using Users = std::multimap<std::pair<std::string, Label>, Queueing>;

  std::optional<Use> find_oldest(const Runs& runs, std::uint64_t block, bool only_writers) const;

  RunsMap<Users> readers_;
  RunsMap<Users> writers_;
  std::uint64_t added_ = 0;
};

}  // namespace tbuf::sim
