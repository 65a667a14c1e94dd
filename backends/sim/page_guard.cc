#include "backends/sim/page_guard.h"

#include <mutex>

#include "backends/sim/report.h"

namespace tbuf::sim {
namespace {

// A checked load costs two signals, so a page gets enough of them to read each byte once.
constexpr std::uint32_t steps_per_page = 4096;

bool is_unreadable(State state) { return state == State::stale || state == State::lost; }

}  // namespace

PageGuard::PageGuard(std::uint64_t size, const HostSide& host, const Ledger& ledger, SpinLock& lock)
    : size_(size),
      host_(host),
      ledger_(ledger),
      lock_(lock),
      pages_(pages_of({0, size}).end),
      watch_(host.pointer(), pages_.size() * page_size(), *this) {}

Range PageGuard::bytes_of(std::uint64_t page) const {
  return {page * page_size(), std::min(size_, (page + 1) * page_size())};
}

Range PageGuard::pages_of(Range bytes) const {
  const Range whole = bytes.widened(page_size());
  return {whole.begin / page_size(), whole.end / page_size()};
}

void PageGuard::protect(Range pages, bool closed) {
  if (pages.empty()) return;
  const auto apply = [&] {
    return mprotect(host_.pointer() + pages.begin * page_size(), pages.size() * page_size(),
                    closed ? PROT_NONE : PROT_READ | PROT_WRITE) == 0;
  };
  if (!apply()) {
    // The kernel limits the pieces that mappings are cut into. One piece is always allowed.
    pages = {0, pages_.size()};
    closed = false;
    if (!apply()) end_process("the kernel refuses to open a guarded page; add ?traps=0 to the URI");
  }
  for (std::uint64_t page = pages.begin; page < pages.end; ++page) pages_[page].is_closed = closed;
}

bool PageGuard::should_close(std::uint64_t page) {
  const Range bytes = bytes_of(page);
  Page& state = pages_[page];
  if (state.holders > 0) return false;
  bool has_unreadable = false;
  bool has_unsynced = false;
  ledger_.for_each_run(bytes, [&](const Ledger::Run& run) {
    if (!is_unreadable(run.state)) return;
    has_unreadable = true;
    if (!state.was_stored_to) return;
    const bool has_first_store = run.range.contains(bytes.begin + state.first_store);
    has_unsynced |= (state.first_store_unsynced && has_first_store) || !host_.is_poison(run.range);
  });
  // The host may read back what it stored over stale bytes, and some of that looks like poison.
  state.was_stored_to = has_unsynced;
  return !has_unsynced && (has_unreadable || ledger_.find_writer(bytes) != nullptr);
}

void PageGuard::update(Range range) {
  const Range pages = pages_of(range);
  Range changing;
  bool closing = false;
  for (std::uint64_t page = pages.begin; page < pages.end; ++page) {
    pages_[page].steps = 0;
    const bool close = should_close(page);
    if (close == pages_[page].is_closed) continue;
    if (page != changing.end || close != closing) {
      protect(changing, closing);
      changing.begin = page;
      closing = close;
    }
    changing.end = page + 1;
  }
  protect(changing, closing);
}

void PageGuard::update_after_sync(Range range) {
  const Range pages = pages_of(range);
  for (std::uint64_t page = pages.begin; page < pages.end; ++page) {
    if (range.contains(bytes_of(page).begin + pages_[page].first_store)) {
      pages_[page].first_store_unsynced = false;
    }
  }
  update(range);
}

void PageGuard::update_after_overwrite(Range range) {
  const Range pages = pages_of(range);
  for (std::uint64_t page = pages.begin; page < pages.end; ++page) pages_[page].holders = 0;
  update_after_sync(range);
}

void PageGuard::hold_open(Range range) {
  const Range pages = pages_of(range);
  for (std::uint64_t page = pages.begin; page < pages.end; ++page) {
    ++pages_[page].holders;
    pages_[page].was_stored_to = true;
  }
  update(range);
}

void PageGuard::let_close(Range range) {
  const Range pages = pages_of(range);
  for (std::uint64_t page = pages.begin; page < pages.end; ++page) {
    if (pages_[page].holders > 0) --pages_[page].holders;
  }
  update(range);
}

void PageGuard::check_load(Range loaded) const {
  if (const Ledger::Use* use = ledger_.find_writer(loaded)) {
    end_process(Report("the host reads ", Bytes{loaded & use->range, use->label}, " while ",
                       Text{use->work}, " writes ", Bytes{use->range, use->label},
                       "; wait for it, then call sync_for_read")
                    .text());
  }
  ledger_.for_each_run(loaded, [&](const Ledger::Run& run) {
    if (!is_unreadable(run.state) || !host_.is_poison(run.range)) return;
    const Bytes read{run.range, run.label};
    const Bytes all{ledger_.whole_run(run.range.begin), run.label};
    if (run.state == State::lost) {
      end_process(Report("the host reads ", read, ", but sync_for_write replaced the device's ",
                         "output in ", all, " with stale bytes; call sync_for_read before it, ",
                         "or sync only what the host wrote")
                      .text());
    }
    end_process(Report("stale read: the host reads ", read, ", but the device wrote ", all,
                       " and no sync_for_read has covered them; call sync_for_read on them first")
                    .text());
  });
}

bool PageGuard::on_fault(const Fault& fault) {
  const std::lock_guard hold(lock_);
  const std::uint64_t page = fault.offset / page_size();
  Page& state = pages_[page];
  bool steps = false;
  if (!fault.is_load) {
    if (!state.was_stored_to) {
      state.was_stored_to = state.first_store_unsynced = true;
      state.first_store = static_cast<std::uint32_t>(fault.offset % page_size());
    }
  } else if (!state.was_stored_to) {
    const bool is_block = !fault.block.empty();
    check_load(bytes_of(page) & (is_block ? fault.block : Range{fault.offset, fault.offset + 1}));
    steps = fault.can_step && !is_block && ++state.steps < steps_per_page;
    // A page that stays open takes stores unseen.
    state.was_stored_to = !steps;
  }
  protect({page, page + 1}, false);
  return steps;
}

void PageGuard::after_step(std::uint64_t offset) {
  const std::lock_guard hold(lock_);
  const std::uint64_t page = offset / page_size();
  if (pages_[page].was_stored_to) return;
  // Another thread may have stored to the page while it was open, so close it before looking.
  protect({page, page + 1}, true);
  pages_[page].was_stored_to = true;
  if (!should_close(page)) protect({page, page + 1}, false);
}

}  // namespace tbuf::sim
