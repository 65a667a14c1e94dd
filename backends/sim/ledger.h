// What is known about each byte of an allocation.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "backends/sim/range.h"

namespace tbuf::sim {

/// The tensor through which some bytes were reached, so that a report speaks the caller's terms.
struct Label {
  std::string name;
  std::uint64_t origin = 0;  ///< The tensor's offset minus the allocation's, modulo 2^64.

  friend bool operator==(const Label&, const Label&) = default;
};

enum class State {
  unwritten,  ///< As allocated.
  unfilled,   ///< Synced to the device, but the host had put nothing there.
  current,    ///< Both sides agree, unless the host has written since.
  stale,      ///< The device wrote it, and the host has not fetched it.
  lost,       ///< It was stale, and a sync to the device replaced it with the host's old bytes.
};

/// The state of every byte, and the queued work that uses it. Reading it allocates nothing.
class Ledger {
 public:
  struct Run {
    Range range;
    State state;
    const Label& label;  ///< Of the device's write, when stale or lost. Good until `set`.
  };

  struct Use {
    Range range;
    bool writes;
    Label label;
    std::string work;

    friend bool operator==(const Use&, const Use&) = default;
  };

  explicit Ledger(std::uint64_t size);
  ~Ledger();

  void set(Range range, State state, const Label& label = {});

  /// The bytes at the start of `range` that are alike.
  Run first_run(Range range) const;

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

  void add_use(Use use) { uses_.push_back(std::move(use)); }
  void remove_use(const Use& use);
  /// The oldest use, or the oldest writing use, of any of these bytes.
  const Use* find_use(Range range) const;
  const Use* find_writer(Range range) const;

 private:
  struct Marks;

  std::unique_ptr<Marks> marks_;
  std::vector<Use> uses_;
};

}  // namespace tbuf::sim
