#include "backends/sim/mirror_guard.h"

#include <mutex>

namespace tbuf::sim {
namespace {

// Stores have one budget for the whole buffer, so that overwriting a large one stays quick.
constexpr std::uint32_t store_steps_per_buffer = 32768;
constexpr std::uint64_t widest_store = 64;

}  // namespace

MirrorGuard::MirrorGuard(std::uint64_t size, const HostSide& host, Books& books)
    : Guard(host.pages().visible(), size, books),
      host_(host),
      pages_(table_.page_count()),
      stores_(host.pages().bits()) {}

void MirrorGuard::note_store(std::uint64_t offset) {
  stores_[offset / 8] |= 1 << offset % 8;
  Page& state = pages_[table_.page_of(offset)];
  state.has_seen_stores = true;
  state.storer = pthread_self();
}

bool MirrorGuard::has_store_at(std::uint64_t offset) const {
  return (stores_[offset / 8] >> offset % 8 & 1) != 0;
}

bool MirrorGuard::has_store_in(Range range) const {
  for (std::uint64_t at = range.begin; at < range.end; ++at) {
    if (has_store_at(at)) return true;
  }
  return false;
}

// A trap tells where a store begins but not where it ends, and a stored byte can equal its poison
// by chance. So a byte is surely untouched only if its neighbours are too.
bool MirrorGuard::is_untouched(std::uint64_t offset, Range run) const {
  if (!host_.is_poison({offset, offset + 1})) return false;
  const auto back = [offset](std::uint64_t count) { return offset - std::min(offset, count); };
  const Range near{back(HostSide::chance_length), offset + HostSide::chance_length};
  const std::uint64_t first_suspect = near.begin < run.begin ? back(widest_store) : near.begin;
  return host_.is_poison(near & run) && !has_store_in({first_suspect, offset + 1});
}

// `part` lies in one page and in one unreadable run.
bool MirrorGuard::has_untouched(Range part) const {
  if (!pages_[table_.page_of(part.begin)].has_seen_stores) return host_.is_poison(part);
  const Range run = books_.ledger.whole_run(part.begin);
  // Programs mostly fill upwards, so this mostly ends at once.
  for (std::uint64_t at = part.end; at-- > part.begin;) {
    if (is_untouched(at, run)) return true;
  }
  return false;
}

bool MirrorGuard::should_close(std::uint64_t page, Sights sights, bool is_surely_unreadable) {
  const Range bytes = table_.bytes_of(page);
  Page& state = pages_[page];
  if (sights.scope && has_scope(bytes)) return false;
  if (is_surely_unreadable && !state.has_unseen_stores) return true;
  if (fillings_.any_near(bytes, 1)) return table_.at(page) == Protection::closed;
  bool has_unreadable = false;
  bool has_unsynced = false;
  books_.ledger.for_each_run(sights.unreadable ? bytes : Range{}, [&](const Ledger::Run& run) {
    if (!is_unreadable(run.state)) return;
    has_unreadable = has_unreadable || !state.has_seen_stores || has_untouched(run.range);
    if (!state.has_unseen_stores) return;
    has_unsynced |=
        (state.has_seen_stores && has_store_in(run.range)) || !host_.is_poison(run.range);
  });
  // The host may read back what it stored over stale bytes, and some of that looks like poison.
  state.has_unseen_stores = has_unsynced;
  return !has_unsynced && (has_unreadable || is_surely_unreadable ||
                           (sights.writer && books_.uses.is_written(bytes)));
}

void MirrorGuard::update(const Runs& runs, bool is_surely_unreadable) {
  table_.for_each_stretch(runs, [&](Range pages) {
    const Sights sights = sights_on(pages);
    table_.set_each(pages, [&](std::uint64_t page) {
      pages_[page].load_steps = 0;
      return should_close(page, sights, is_surely_unreadable) ? Protection::closed
                                                              : Protection::open;
    });
  });
}

void MirrorGuard::update(const Runs& runs) { update(runs, false); }

void MirrorGuard::update_for_writer(const Runs& runs) {
  update(runs, true);
  seal_ = {runs, table_.opening_count()};
  table_.for_each_page(runs, [&](std::uint64_t page) {
    if (table_.at(page) != Protection::closed) seal_.reset();
  });
}

bool MirrorGuard::is_sealed(const Runs& runs) const {
  if (!seal_ || seal_->opening_count != table_.opening_count()) return false;
  return seal_->runs == runs || seal_->runs.first_in(runs.extent()) == runs.extent();
}

void MirrorGuard::update_after_sync(const Runs& runs) {
  forget_stores(runs);
  update(runs);
}

void MirrorGuard::update_after_overwrite(const Runs& runs) {
  end_scopes(runs);
  forget_stores(runs);
  update_for_writer(runs);
}

void MirrorGuard::end_filling(const Runs& runs) {
  std::uint32_t* const count = fillings_.find(runs);
  if (count != nullptr && --*count == 0) fillings_.erase(runs);
}

void MirrorGuard::forget_stores(const Runs& runs) {
  table_.for_each_page(runs, [&](std::uint64_t page) {
    if (!pages_[page].has_seen_stores) return;
    runs.for_each_in(table_.bytes_of(page), [&](Range synced) {
      for (std::uint64_t at = synced.begin; at < synced.end; ++at) {
        stores_[at / 8] &= ~(1 << at % 8);
      }
    });
    pages_[page].has_seen_stores = has_store_in(table_.bytes_of(page));
  });
}

void MirrorGuard::hold_open(const Runs& runs) {
  table_.for_each_page(runs, [&](std::uint64_t page) { pages_[page].was_open(); });
  Guard::hold_open(runs);
}

std::optional<Report> MirrorGuard::check_load(Range loaded) const {
  if (const std::optional<QueuedUses::Use> use = books_.uses.find_writer(loaded)) {
    return use->against_load(loaded, ", then call sync_for_read");
  }
  std::optional<Report> report;
  books_.ledger.for_each_run(loaded, [&](const Ledger::Run& run) {
    if (report || !is_unreadable(run.state) || !has_untouched(run.range)) return;
    if (run.state == State::stale) {
      report = books_.against_stale_load(run);
      return;
    }
    report = Report("the host reads ", Bytes{run.range, run.label},
                    ", but sync_for_write replaced the device's output in ",
                    Bytes{books_.ledger.whole_run(run.range.begin), run.label},
                    " with stale bytes; call sync_for_read before it, ",
                    "or sync only what the host wrote")
                 .about(books_.writer_of(run.range));
  });
  return report;
}

Verdict MirrorGuard::on_fault(const Fault& fault) {
  const std::lock_guard hold(books_.lock);
  const std::uint64_t page = table_.page_of(fault.offset);
  Page& state = pages_[page];
  // Another thread's stores pass unseen while the page is open for a step.
  if (state.has_seen_stores && pthread_equal(state.storer, pthread_self()) == 0) {
    state.has_unseen_stores = true;
  }
  Verdict verdict{fault.can_step && !state.has_unseen_stores};
  if (!fault.is_load) {
    note_store(fault.offset);
    books_.note_store(fault);
    verdict.steps = verdict.steps && store_steps_ < store_steps_per_buffer;
    store_steps_ += verdict.steps ? 1 : 0;
  } else if (!state.has_unseen_stores) {
    verdict.report = check_load(table_.bytes_of(page) & fault.loaded());
    verdict.steps = verdict.steps && !verdict.report && fault.block.empty() &&
                    ++state.load_steps < steps_per_page;
  }
  state.has_unseen_stores = !verdict.steps;
  table_.set({page, page + 1}, Protection::open);
  return verdict;
}

void MirrorGuard::after_step(std::uint64_t offset) {
  const std::lock_guard hold(books_.lock);
  const std::uint64_t page = table_.page_of(offset);
  if (pages_[page].has_unseen_stores) return;
  // Another thread may have stored to the page while it was open, so close it before looking.
  table_.set({page, page + 1}, Protection::closed);
  pages_[page].was_open();
  if (!should_close(page, {}, false)) table_.set({page, page + 1}, Protection::open);
}

}  // namespace tbuf::sim
