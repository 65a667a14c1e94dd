// What is known about each byte of an allocation.
#pragma once

#include <compare>
#include <memory>
#include <string>

#include "backends/sim/runs.h"

namespace tbuf::sim {

/// The tensor through which some bytes were reached, so that a report speaks the caller's terms.
struct Label {
  std::string name;
  std::uint64_t origin = 0;  ///< The tensor's offset minus the allocation's, modulo 2^64.

  friend auto operator<=>(const Label&, const Label&) = default;
};

enum class State {
  unwritten,  ///< As allocated.
  unfilled,   ///< Synced to the device, but the host had put nothing there.
  current,    ///< Both sides agree, unless the host has written since.
  stale,      ///< The device wrote it, and the host has not fetched it.
  lost,       ///< It was stale, and a sync to the device replaced it with the host's old bytes.
};

constexpr bool is_unreadable(State state) { return state == State::stale || state == State::lost; }

/// The state of every byte. Reading it allocates nothing.
class Ledger {
 public:
  struct Run {
    Range range;
    State state;
    const Label& label;  ///< Of the device's write, when stale or lost. Good until `set`.
  };

  explicit Ledger(std::uint64_t size);
  ~Ledger();

  void set(Range range, State state, const Label& label = {});

  /// The bytes at the start of `range` that are alike.
  Run first_run(Range range) const;

  /// Whether any byte of `range` is stale or lost.
  bool has_unreadable(Range range) const;

  /// All the bytes around `offset` that are alike.
  Range whole_run(std::uint64_t offset) const;

  /// `visit` may change the state of the run that it is given.
  template <class Visit>
  void for_each_run(Range range, const Visit& visit) const {
    while (!range.empty()) {
      const Run run = first_run(range);
      range.begin = run.range.end;
      visit(run);
    }
  }

  /// The same for the bytes of `runs` whose state and label `is_wanted`. It passes over the others
  /// without visiting their rows.
  template <class Wanted, class Visit>
  void for_each_run(const Runs& runs, const Wanted& is_wanted, const Visit& visit) const {
    for (Range rest = runs.extent(), next; !(next = runs.first_in(rest)).empty();) {
      Run run = first_run({next.begin, rest.end});
      const bool wanted = is_wanted(run);
      if (wanted) run.range = run.range & next;
      rest.begin = run.range.end;
      if (wanted) visit(run);
    }
  }

 private:
  struct Marks;

  std::unique_ptr<Marks> marks_;
};

}  // namespace tbuf::sim
