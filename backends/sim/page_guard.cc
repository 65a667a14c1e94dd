#include "backends/sim/page_guard.h"

#include <mutex>
#include <utility>

#include "backends/sim/report.h"

namespace tbuf::sim {
namespace {

// A checked access costs two signals. A page gets enough loads to read each byte once. Stores have
// one budget for the whole buffer, so that overwriting a large one stays quick.
constexpr std::uint32_t load_steps_per_page = 4096;
constexpr std::uint32_t store_steps_per_buffer = 32768;
constexpr std::uint64_t widest_store = 64;

bool is_unreadable(State state) { return state == State::stale || state == State::lost; }

}  // namespace

PageGuard::PageGuard(std::uint64_t size, const HostSide& host, const Ledger& ledger,
                     const QueuedUses& uses, SpinLock& lock)
    : size_(size),
      host_(host),
      ledger_(ledger),
      uses_(uses),
      lock_(lock),
      pages_(pages_of({0, size}).end),
      stores_(pages_.size() * page_size() / 8),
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

void PageGuard::note_store(std::uint64_t offset) {
  stores_.data()[offset / 8] |= 1 << offset % 8;
  Page& state = pages_[offset / page_size()];
  state.has_seen_stores = true;
  state.storer = pthread_self();
}

bool PageGuard::has_store_at(std::uint64_t offset) const {
  return (stores_.data()[offset / 8] >> offset % 8 & 1) != 0;
}

bool PageGuard::has_store_in(Range range) const {
  for (std::uint64_t at = range.begin; at < range.end; ++at) {
    if (has_store_at(at)) return true;
  }
  return false;
}

// A trap tells where a store begins but not where it ends, and a stored byte can equal its poison
// by chance. So a byte is surely untouched only if its neighbours are too.
bool PageGuard::is_untouched(std::uint64_t offset, Range run) const {
  if (!host_.is_poison({offset, offset + 1})) return false;
  const auto back = [offset](std::uint64_t count) { return offset - std::min(offset, count); };
  const Range near{back(HostSide::chance_length), offset + HostSide::chance_length};
  const std::uint64_t first_suspect = near.begin < run.begin ? back(widest_store) : near.begin;
  return host_.is_poison(near & run) && !has_store_in({first_suspect, offset + 1});
}

// `part` lies in one page and in one unreadable run.
bool PageGuard::has_untouched(Range part) const {
  if (!pages_[part.begin / page_size()].has_seen_stores) return host_.is_poison(part);
  const Range run = ledger_.whole_run(part.begin);
  // Programs mostly fill upwards, so this mostly ends at once.
  for (std::uint64_t at = part.end; at-- > part.begin;) {
    if (is_untouched(at, run)) return true;
  }
  return false;
}

bool PageGuard::should_close(std::uint64_t page) {
  const Range bytes = bytes_of(page);
  Page& state = pages_[page];
  if (scopes_.any_near(bytes, 1)) return false;
  bool has_unreadable = false;
  bool has_unsynced = false;
  ledger_.for_each_run(bytes, [&](const Ledger::Run& run) {
    if (!is_unreadable(run.state)) return;
    has_unreadable = has_unreadable || !state.has_seen_stores || has_untouched(run.range);
    if (!state.has_unseen_stores) return;
    has_unsynced |=
        (state.has_seen_stores && has_store_in(run.range)) || !host_.is_poison(run.range);
  });
  // The host may read back what it stored over stale bytes, and some of that looks like poison.
  state.has_unseen_stores = has_unsynced;
  return !has_unsynced && (has_unreadable || uses_.is_written(bytes));
}

template <class Visit>
void PageGuard::for_each_page(const Runs& runs, const Visit& visit) {
  runs.for_each_stretch(page_size(), [&](Range bytes) {
    const Range pages = pages_of(bytes);
    for (std::uint64_t page = pages.begin; page < pages.end; ++page) visit(page);
  });
}

// Neighbours that change alike take one system call.
template <class Closes>
void PageGuard::protect_each(Range pages, const Closes& closes) {
  Range changing;
  bool closing = false;
  for (std::uint64_t page = pages.begin; page < pages.end; ++page) {
    const bool close = closes(page);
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

void PageGuard::update(const Runs& runs) {
  runs.for_each_stretch(page_size(), [&](Range bytes) {
    protect_each(pages_of(bytes), [&](std::uint64_t page) {
      pages_[page].load_steps = 0;
      return should_close(page);
    });
  });
}

void PageGuard::restore() {
  protect_each({0, pages_.size()},
               [&](std::uint64_t page) { return std::exchange(pages_[page].is_closed, false); });
}

void PageGuard::update_after_sync(const Runs& runs) {
  for_each_page(runs, [&](std::uint64_t page) {
    if (!pages_[page].has_seen_stores) return;
    runs.for_each_in(bytes_of(page), [&](Range synced) {
      for (std::uint64_t at = synced.begin; at < synced.end; ++at) {
        stores_.data()[at / 8] &= ~(1 << at % 8);
      }
    });
    pages_[page].has_seen_stores = has_store_in(bytes_of(page));
  });
  update(runs);
}

void PageGuard::update_after_overwrite(const Runs& runs) {
  std::vector<Runs> ended;
  scopes_.any_near(runs, 1, [&](const Runs& scope, std::uint32_t /*count*/) {
    ended.push_back(scope);
    return false;
  });
  for (const Runs& scope : ended) scopes_.erase(scope);
  update_after_sync(runs);
}

void PageGuard::hold_open(const Runs& runs) {
  ++scopes_[runs];
  for_each_page(runs, [&](std::uint64_t page) { pages_[page].was_open(); });
}

void PageGuard::let_close(const Runs& runs) {
  std::uint32_t* const count = scopes_.find(runs);
  if (count != nullptr && --*count == 0) scopes_.erase(runs);
}

void PageGuard::check_load(Range loaded) const {
  if (const std::optional<QueuedUses::Use> use = uses_.find_writer(loaded)) {
    end_process(Report("the host reads ", Bytes{use->runs->first_in(loaded), *use->label},
                       " while ", Text{*use->work}, " writes ",
                       Bytes{use->runs->extent(), *use->label},
                       "; wait for it, then call sync_for_read")
                    .text());
  }
  ledger_.for_each_run(loaded, [&](const Ledger::Run& run) {
    if (!is_unreadable(run.state) || !has_untouched(run.range)) return;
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
  // Another thread's stores pass unseen while the page is open for a step.
  if (state.has_seen_stores && pthread_equal(state.storer, pthread_self()) == 0) {
    state.has_unseen_stores = true;
  }
  bool steps = fault.can_step && !state.has_unseen_stores;
  if (!fault.is_load) {
    note_store(fault.offset);
    steps = steps && store_steps_ < store_steps_per_buffer;
    store_steps_ += steps ? 1 : 0;
  } else if (!state.has_unseen_stores) {
    const bool is_block = !fault.block.empty();
    check_load(bytes_of(page) & (is_block ? fault.block : Range{fault.offset, fault.offset + 1}));
    steps = steps && !is_block && ++state.load_steps < load_steps_per_page;
  }
  state.has_unseen_stores = !steps;
  protect({page, page + 1}, false);
  return steps;
}

void PageGuard::after_step(std::uint64_t offset) {
  const std::lock_guard hold(lock_);
  const std::uint64_t page = offset / page_size();
  if (pages_[page].has_unseen_stores) return;
  // Another thread may have stored to the page while it was open, so close it before looking.
  protect({page, page + 1}, true);
  pages_[page].was_open();
  if (!should_close(page)) protect({page, page + 1}, false);
}

}  // namespace tbuf::sim
