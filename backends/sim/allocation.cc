#include "backends/sim/allocation.h"

#include <mutex>

#include "backends/sim/processor.h"
#include "backends/sim/report.h"

namespace tbuf::sim {
namespace {

bool reads(const Access& access) { return (access.flags & TBUF_SPAN_READ) != 0; }
bool writes(const Access& access) { return (access.flags & TBUF_SPAN_WRITE) != 0; }

bool is_not_current(const Ledger::Run& run) { return run.state != State::current; }

// These states are inferred from poison, which a few stored bytes can equal by chance.
bool is_surely(State state, const Ledger::Run& run) {
  return run.state == state && run.range.size() >= HostSide::chance_length;
}

}  // namespace

Allocation::Allocation(Identity identity, tbuf_memory_kind kind, bool traps)
    : identity_(std::move(identity)),
      device_(identity_.addresses.size()),
      ledger_(identity_.addresses.size()) {
  const std::uint64_t size = identity_.addresses.size();
  if (kind == TBUF_MEMORY_SHARED) host_.emplace(size, identity_.addresses.begin, device_.data());
  if (host_ && traps && can_tell_loads) {
    guard_ = std::make_unique<PageGuard>(size, *host_, ledger_, uses_, lock_);
  }
  membership_.emplace(*this);
}

void Allocation::free() {
  std::unique_lock hold(lock_);
  is_freed_ = true;
  hold.unlock();
  guard_.reset();
  host_.reset();
  device_.discard();
}

void Allocation::before_fork(std::shared_ptr<MemoryFile>& copies) noexcept {
  lock_.lock();
  if (!is_freed_ && host_) host_->copy_for_child(copies);
}

void Allocation::after_fork(bool in_child, const std::shared_ptr<MemoryFile>& copies) noexcept {
  if (in_child && !is_freed_ && host_) {
    if (!host_->adopt_copy(copies)) was_lost_in_fork_ = true;
    if (guard_) guard_->restore();
  }
  lock_.unlock();
}

/// Visits what the host has changed in the cache lines of `runs`: from the first such byte to the
/// last, for each stretch of neighbouring lines.
template <class Visit>
void Allocation::for_each_dirty_stretch(const Runs& runs, const Visit& visit) const {
  runs.for_each_stretch(line_size, [&](Range lines) {
    const Range dirty = host_->find_unsynced(ledger_, lines & Range{0, identity_.addresses.size()});
    if (!dirty.empty()) visit(dirty);
  });
}

/// The same for each run, and without the bytes beside it.
template <class Visit>
void Allocation::for_each_unsynced(const Runs& runs, const Visit& visit) const {
  for_each_dirty_stretch(runs, [&](Range stretch) {
    runs.for_each_in(stretch, [&](Range run) {
      const Range dirty = run == stretch ? run : host_->find_unsynced(ledger_, run);
      if (!dirty.empty()) visit(dirty);
    });
  });
}

void Allocation::check_alive(const Access& access) const {
  if (was_lost_in_fork_) {
    plugin::fail(ErrorCode::out_of_memory,
                 "fork() had no memory or descriptor with which to copy '", identity_.name,
                 "' for this process; create the buffer again");
  }
  if (!is_freed_) return;
  Report(Bytes{access.runs.extent(), access.label}, " lie in '", Text{identity_.name},
         "', which its owner has freed; keep the owner alive while its address is in use")
      .raise();
}

// The host has written `written`, or is about to.
void Allocation::check_not_in_use(const Runs& written, const Access& access) const {
  if (const auto use = uses_.find_use(written)) {
    Report("the host writes ", Bytes{written.first_shared(*use->runs), *use->label}, " while ",
           Text{*use->work}, use->writes ? " writes" : " reads", " them; wait for it first")
        .raise();
  }
  if (const auto use = uses_.find_writer(written, line_size)) {
    const Range near = written.first_near(*use->runs, line_size);
    const Range own = access.runs.first_in(written.run_at(near.begin));
    const Range theirs = use->runs->run_at(use->runs->first_near(near, line_size).begin);
    Report("dirty cache line: the host writes ", own.empty() ? "next to " : "",
           Bytes{own.empty() ? access.runs.extent() : own, access.label}, " while ",
           Text{*use->work}, " writes ", Bytes{theirs, *use->label}, " in the same ", line_size,
           "-byte line; wait for it first, or keep the two a line apart")
        .raise();
  }
}

void Allocation::check_synced(const Access& access) const {
  if (!host_) return;
  Range first_dirty;
  for_each_dirty_stretch(access.runs, [&](Range dirty) {
    if (first_dirty.empty()) first_dirty = dirty;
  });
  if (first_dirty.empty()) return;
  for_each_unsynced(access.runs, [&](Range dirty) {
    check_not_in_use(dirty, access);
    if (reads(access)) {
      Report("the device reads ", Bytes{dirty, access.label}, ", which the host wrote and no ",
             "sync_for_write has covered; call sync_for_write on them first")
          .raise();
    }
    Report("dirty cache line: the host wrote ", Bytes{dirty, access.label},
           " with no sync_for_write, so an eviction would overwrite the device's output there; ",
           "call sync_for_write before the device writes")
        .raise();
  });
  if (!writes(access)) return;

  // The host's writes lie beside the runs. The report names those of one gap in one line.
  const Range line = Range{first_dirty.begin, first_dirty.begin + 1}.widened(line_size);
  Range gap = first_dirty & line;
  if (const Range next = access.runs.first_in(gap); !next.empty()) gap.end = next.begin;
  const Range neighbours = host_->find_unsynced(ledger_, gap);
  if (neighbours.empty()) return;  // Another thread has just stored the old values again.
  check_not_in_use(neighbours, access);
  const Label whole{identity_.name};
  const Range output = access.runs.run_at(access.runs.first_in(line).begin);
  Report("dirty cache line: the host wrote ", Bytes{neighbours, whole},
         " with no sync_for_write, so an eviction of that ", line_size,
         "-byte line would overwrite the device's output in ", Bytes{output, access.label},
         "; call sync_for_write before the device writes")
      .raise();
}

void Allocation::check_written(const Access& access) const {
  if (!reads(access) || (access.flags & TBUF_SPAN_SPARSE) != 0) return;
  const auto is_blank = [](const Ledger::Run& run) {
    return run.state == State::unwritten || is_surely(State::unfilled, run);
  };
  ledger_.for_each_run(access.runs, is_blank, [&](const Ledger::Run& run) {
    if (!is_blank(run)) return;
    const bool may_be_unsynced = host_ && run.state == State::unwritten;
    Report("the device reads ", Bytes{run.range, access.label},
           ", which nothing wrote; write them first",
           may_be_unsynced ? ", then call sync_for_write" : "")
        .raise();
  });
  check_not_lost("the device", access);
}

void Allocation::check_not_lost(const char* reader, const Access& access) const {
  const auto is_lost = [](const Ledger::Run& run) { return is_surely(State::lost, run); };
  ledger_.for_each_run(access.runs, is_lost, [&](const Ledger::Run& run) {
    if (!is_lost(run)) return;
    Report(reader, " reads ", Bytes{run.range, access.label},
           ", where sync_for_write replaced the device's output with stale bytes; ",
           "call sync_for_read before that, or sync only what the host wrote")
        .raise();
  });
}

std::uint8_t* Allocation::map(const Access& access) {
  const std::lock_guard hold(lock_);
  check_alive(access);
  check_synced(access);
  check_written(access);
  if (writes(access) && host_) {
    const auto changes = [&](const Ledger::Run& run) {
      return run.state != State::stale || run.label != access.label;
    };
    ledger_.for_each_run(access.runs, changes, [&](const Ledger::Run& run) {
      if (run.state != State::stale) host_->poison(run.range);
      ledger_.set(run.range, State::stale, access.label);
    });
    if (guard_) guard_->update_after_overwrite(access.runs);
  } else if (writes(access)) {
    ledger_.for_each_run(access.runs, is_not_current,
                         [&](const Ledger::Run& run) { ledger_.set(run.range, State::current); });
  }
  return device_.data() + access.runs.extent().begin;
}

void Allocation::prepare_write(const Access& access) {
  const std::lock_guard hold(lock_);
  check_alive(access);
  check_not_in_use(access.runs, access);
  if (!guard_) return;
  guard_->hold_open(access.runs);
  guard_->update(access.runs);
}

void Allocation::sync_to_device(const Access& access) {
  const std::lock_guard hold(lock_);
  check_alive(access);
  if (guard_ && writes(access)) guard_->let_close(access.runs);
  if (uses_.is_used(access.runs, line_size)) {
    for_each_unsynced(access.runs, [&](Range dirty) { check_not_in_use(dirty, access); });
  }
  access.runs.for_each_in(access.runs.extent(), [&](Range run) { host_->flush(run); });
  ledger_.for_each_run(access.runs, is_not_current, [&](const Ledger::Run& run) {
    const bool held_output = run.state == State::stale || run.state == State::lost;
    const Label label = run.label;
    const std::vector<Range> untouched = host_->find_untouched(run);
    ledger_.set(run.range, State::current);
    for (const Range part : untouched) {
      ledger_.set(part, held_output ? State::lost : State::unfilled, label);
    }
  });
  if (guard_) guard_->update_after_sync(access.runs);
}

void Allocation::sync_to_host(const Access& access) {
  const std::lock_guard hold(lock_);
  check_alive(access);
  if (const auto use = uses_.find_writer(access.runs)) {
    Report("sync_for_read fetches ", Bytes{access.runs.first_shared(*use->runs), access.label},
           " while ", Text{*use->work}, " writes them through '", Text{use->label->name},
           "'; wait for it first")
        .raise();
  }
  for_each_unsynced(access.runs, [&](Range dirty) {
    Report("fetching ", Bytes{dirty, access.label}, " (sync_for_read, a scope or a copy) would ",
           "discard what the host wrote there; call sync_for_write first")
        .raise();
  });
  if (access.flags == TBUF_SPAN_READ) check_not_lost("the host", access);
  const auto is_stale = [](const Ledger::Run& run) { return run.state == State::stale; };
  ledger_.for_each_run(access.runs, is_stale, [&](const Ledger::Run& run) {
    host_->fetch(run.range);
    ledger_.set(run.range, State::current);
  });
  if (guard_ && reads(access)) guard_->hold_open(access.runs);
  if (guard_) guard_->update_after_sync(access.runs);
}

void Allocation::finish_read(const Access& access) {
  const std::lock_guard hold(lock_);
  if (!guard_) return;
  guard_->let_close(access.runs);
  guard_->update(access.runs);
}

void Allocation::begin_use(const Access& access, const char* work) {
  const std::lock_guard hold(lock_);
  check_alive(access);
  // Earlier work may yet write what this reads, so unwritten bytes are looked for when it runs.
  check_synced(access);
  uses_.add(access.runs, writes(access), access.label, work);
  if (guard_ && writes(access)) guard_->update(access.runs);
}

void Allocation::end_use(const Access& access, const char* work) {
  const std::lock_guard hold(lock_);
  const auto finish = [&] {
    uses_.remove(access.runs, writes(access), access.label, work);
    if (!is_freed_ && guard_ && writes(access)) guard_->update(access.runs);
  };
  try {
    check_alive(access);
    check_synced(access);
  } catch (...) {
    finish();
    throw;
  }
  finish();
}

}  // namespace tbuf::sim
