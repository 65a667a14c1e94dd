#pragma once

#include <mutex>
#include <vector>

#include "backends/sim/books.h"
#include "backends/sim/page_table.h"
#include "backends/sim/traps.h"

namespace tbuf::sim {

/// Protects the pages of an allocation that the host must not use freely, and judges each access to
/// them. The caller of its members holds the books' lock, which a fault takes too. It needs a
/// `Watch`, which must end first.
class Guard : public FaultListener {
 public:
  Guard(std::uint8_t* first_page, std::uint64_t size, Books& books)
      : books_(books), table_(first_page, size) {}
  virtual ~Guard() = default;

  /// Brings the pages of `runs` into line with the books.
  virtual void update(const Runs& runs) = 0;

  /// Keeps pages open for a scope, which is right by construction, would be slow to check and may
  /// hand them to a system call. `let_close` takes the same runs.
  virtual void hold_open(const Runs& runs) {
    ++scopes_[runs];
    update(runs);
  }

  void let_close(const Runs& runs) {
    std::uint32_t* const count = scopes_.find(runs);
    if (count != nullptr && --*count == 0) scopes_.erase(runs);
    update(runs);
  }

  /// The device writes these bytes, and no scope on them outlasts that. Update afterwards.
  void end_scopes(const Runs& runs) {
    std::vector<Runs> ended;
    scopes_.any_near(runs, 1, [&](const Runs& scope, std::uint32_t /*count*/) {
      ended.push_back(scope);
      return false;
    });
    for (const Runs& scope : ended) scopes_.erase(scope);
  }

  /// Opens every page for good.
  void stand_down() { table_.stand_down(); }

  /// Protects the pages again after a fork has mapped them anew.
  void restore() { table_.restore(); }

 protected:
  /// A checked access costs two signals. A page gets enough of them to use each byte once.
  static constexpr std::uint32_t steps_per_page = 4096;

  /// What there is on some pages. Most updates find none of these, and need not ask of each page.
  struct Sights {
    bool scope = true;
    bool writer = true;
    bool unreadable = true;
  };

  Sights sights_on(Range pages) const {
    const Range bytes = table_.bytes_of(pages);
    return {has_scope(bytes), books_.uses.is_written(bytes), books_.ledger.has_unreadable(bytes)};
  }

  bool has_scope(Range bytes) const { return scopes_.any_near(bytes, 1); }

  Books& books_;
  PageTable table_;

 private:
  void give_up() override {
    const std::lock_guard hold(books_.lock);
    stand_down();
  }

  RunsMap<std::uint32_t> scopes_;  ///< How many scopes hold each set of runs open.
};

}  // namespace tbuf::sim
