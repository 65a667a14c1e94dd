#include "backends/sim/coherent_guard.h"

#include <mutex>

namespace tbuf::sim {
namespace {

constexpr std::uint64_t pages_of_a_long_write = 4;

}  // namespace

CoherentGuard::CoherentGuard(std::uint8_t* first_page, std::uint64_t size, Books& books,
                             bool needs_syncs)
    : Guard(first_page, size, books), needs_syncs_(needs_syncs), pages_(table_.page_count()) {}

// A long write leaves open the page at each end that it shares, since the next slot of a ring may
// go to a system call meanwhile. Its other pages catch whoever reads on.
bool CoherentGuard::is_closed_by(const Runs& written, Range bytes) const {
  const Range extent = written.extent();
  return (extent & bytes) == bytes || extent.size() < pages_of_a_long_write * page_size();
}

Protection CoherentGuard::protection_for(std::uint64_t page, Sights sights) const {
  const Range bytes = table_.bytes_of(page);
  if (sights.scope && has_scope(bytes)) return Protection::open;
  const auto closes = [&](const Runs& written) { return is_closed_by(written, bytes); };
  if (sights.writer && books_.uses.any_writer(bytes, closes)) return Protection::closed;
  // Nothing tells which stale bytes a store has replaced.
  if (pages_[page].first_store) return Protection::open;
  if (sights.unreadable && books_.ledger.has_unreadable(bytes)) return Protection::closed;
  return needs_syncs_ ? Protection::read_only : Protection::open;
}

void CoherentGuard::update(const Runs& runs) {
  table_.for_each_stretch(runs, [&](Range pages) {
    const Sights sights = sights_on(pages);
    table_.set_each(pages, [&](std::uint64_t page) {
      pages_[page].steps = 0;
      return protection_for(page, sights);
    });
  });
}

void CoherentGuard::update_after_sync(const Runs& runs) {
  table_.for_each_page(runs, [&](std::uint64_t page) {
    std::optional<std::uint64_t>& store = pages_[page].first_store;
    if (store && !runs.first_in({*store, *store + 1}).empty()) store.reset();
  });
  update(runs);
}

Range CoherentGuard::find_store(const Runs& runs) const {
  Range found;
  table_.for_each_page(runs, [&](std::uint64_t page) {
    const std::optional<std::uint64_t>& store = pages_[page].first_store;
    if (store && found.empty()) found = runs.first_in({*store, *store + 1});
  });
  return found;
}

std::optional<Report> CoherentGuard::check_load(std::uint64_t page, Range loaded) const {
  if (const std::optional<QueuedUses::Use> use = books_.uses.find_writer(loaded)) {
    return use->against_load(loaded, needs_syncs_ ? ", then call sync_for_read" : " first");
  }
  std::optional<Report> report;
  books_.ledger.for_each_run(loaded, [&](const Ledger::Run& run) {
    if (report || run.state != State::stale || pages_[page].first_store) return;
    report = needs_syncs_
                 ? books_.against_stale_load(run)
                 : Report("the host reads ", Bytes{run.range, run.label}, detail::never_downloaded)
                       .about(books_.writer_of(run.range));
  });
  return report;
}

Verdict CoherentGuard::on_fault(const Fault& fault) {
  const std::lock_guard hold(books_.lock);
  const std::uint64_t page = table_.page_of(fault.offset);
  Page& state = pages_[page];
  Verdict verdict;
  if (fault.is_load) {
    verdict.report = check_load(page, table_.bytes_of(page) & fault.loaded());
  } else {
    books_.note_store(fault);
    const bool matters = needs_syncs_ || books_.ledger.has_unreadable(table_.bytes_of(page));
    if (matters && !state.first_store) state.first_store = fault.offset;
  }
  verdict.steps = fault.can_step && !verdict.report && (!fault.is_load || fault.block.empty()) &&
                  ++state.steps < steps_per_page && protection_for(page, {}) != Protection::open;
  table_.set({page, page + 1}, Protection::open);
  return verdict;
}

void CoherentGuard::after_step(std::uint64_t offset) {
  const std::lock_guard hold(books_.lock);
  const std::uint64_t page = table_.page_of(offset);
  table_.set({page, page + 1}, protection_for(page, {}));
}

}  // namespace tbuf::sim
